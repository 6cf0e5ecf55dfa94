package upload

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcp"
)

// openCloud opens the bucket of a URL, and returns the folder in it that the URL names.
func openCloud(ctx context.Context, u *url.URL) (bucket *blob.Bucket, folder string, err error) {
	switch u.Scheme {
	case "s3":
		bucket, err = openS3(ctx, *u)
	case "gs":
		bucket, err = openGoogle(ctx, u)
	case "azblob":
		bucket, err = openAzure(ctx, u)
	default:
		return openSAS(ctx, u)
	}
	return bucket, u.Path, err
}

func openS3(ctx context.Context, u url.URL) (*blob.Bucket, error) {
	options := u.Query()
	setDefault := func(name, value string) {
		if !options.Has(name) {
			options.Set(name, value)
		}
	}
	// Downloads are checked against checksums.json, and the SDK would log each object that it cannot check itself.
	setDefault("response_checksum_validation", "when_required")
	if options.Has("endpoint") {
		// Few compatible servers have a host name for each bucket, or care for the region.
		setDefault("use_path_style", "true")
		if os.Getenv("AWS_REGION")+os.Getenv("AWS_DEFAULT_REGION")+os.Getenv("AWS_PROFILE")+options.Get("profile") == "" {
			setDefault("region", "us-east-1")
		}
	}
	u.RawQuery = options.Encode()
	bucket, err := new(s3blob.URLOpener).OpenBucketURL(ctx, &u)
	if err != nil {
		return nil, err
	}
	var client *s3.Client
	bucket.As(&client)
	if client.Options().Region == "" {
		return nil, errors.New("no region is named: add ?region=REGION to the URL, or set AWS_REGION")
	}
	if credentials := client.Options().Credentials; credentials != nil {
		if _, err := credentials.Retrieve(ctx); err != nil {
			return nil, fmt.Errorf("no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (%w)", err)
		}
	}
	return bucket, nil
}

// openGoogle avoids the default opener, which prints to standard output and goes on without credentials.
func openGoogle(ctx context.Context, u *url.URL) (*blob.Bucket, error) {
	opener := gcsblob.URLOpener{Client: gcp.NewAnonymousHTTPClient(gcp.DefaultTransport())}
	if u.Query().Get("anonymous") != "true" && os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		// The credentials keep their context, to renew their tokens with.
		credentials, err := gcp.DefaultCredentials(context.WithoutCancel(ctx))
		if err != nil {
			return nil, fmt.Errorf("no credentials were found: set GOOGLE_APPLICATION_CREDENTIALS (%w)", err)
		}
		opener.TokenSource = credentials.TokenSource
		if opener.Client, err = gcp.NewHTTPClient(gcp.DefaultTransport(), opener.TokenSource); err != nil {
			return nil, err
		}
	}
	return opener.OpenBucketURL(ctx, u)
}

func openAzure(ctx context.Context, u *url.URL) (*blob.Bucket, error) {
	// The default opener refuses a connection string that holds a SAS or names an emulator.
	if connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); connection != "" && u.RawQuery == "" {
		client, err := container.NewClientFromConnectionString(connection, u.Host, nil)
		if err != nil {
			return nil, fmt.Errorf("AZURE_STORAGE_CONNECTION_STRING is not as the portal gives it: %w", err)
		}
		return azureblob.OpenBucket(ctx, client, nil)
	}
	opener := azureblob.URLOpener{MakeClient: azureblob.NewDefaultClient, ServiceURLOptions: *azureblob.NewDefaultServiceURLOptions()}
	if opener.ServiceURLOptions.AccountName == "" && !u.Query().Has("storage_account") {
		return nil, errors.New("no storage account is named: set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING")
	}
	return opener.OpenBucketURL(ctx, u)
}

func openSAS(ctx context.Context, u *url.URL) (*blob.Bucket, string, error) {
	containerURL, folder, err := splitSAS(u)
	if err != nil {
		return nil, "", err
	}
	client, err := container.NewClientWithNoCredential(containerURL, nil)
	if err != nil {
		return nil, "", err
	}
	bucket, err := azureblob.OpenBucket(ctx, client, nil)
	return bucket, folder, err
}

func splitSAS(u *url.URL) (containerURL, folder string, err error) {
	parts, err := azblob.ParseURL(u.String())
	if err != nil || parts.ContainerName == "" {
		return "", "", errors.New("the SAS URL names no container: write https://ACCOUNT.blob.core.windows.net/CONTAINER?TOKEN")
	}
	folder, parts.BlobName = parts.BlobName, ""
	return parts.String(), folder, nil
}
