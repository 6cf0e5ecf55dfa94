package upload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

type azureBucket struct{ client *container.Client }

// azureOptions leaves it to the store to repeat requests, and follows no redirect, whose Referer would hold the SAS.
func azureOptions() *container.ClientOptions {
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &container.ClientOptions{ClientOptions: policy.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}, Transport: client}}
}

func openAzure(u *url.URL) (b azureBucket, err error) {
	options, err := optionsOf(u, []string{"domain", "protocol", "storage_account"}, []string{"cdn", "localemu"})
	if err != nil {
		return b, err
	}
	account, key, token := os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_SAS_TOKEN")
	hasKey := account != "" && key != ""
	connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING")
	connectionLeads := connection != "" && u.RawQuery == "" || !hasKey && token == ""
	if connection = cmp.Or(connection, os.Getenv("AZURE_STORAGEBLOB_CONNECTIONSTRING")); connection != "" && connectionLeads {
		if b.client, err = container.NewClientFromConnectionString(connection, u.Host, azureOptions()); err != nil {
			return b, fmt.Errorf("AZURE_STORAGE_CONNECTION_STRING is malformed, so copy it again from the portal: %w", err)
		}
		return b, nil
	}
	_, named, _ := strings.Cut(connection, "AccountName=")
	named, _, _ = strings.Cut(named, ";")
	service, err := azureService(cmp.Or(options.Get("storage_account"), account, named), options)
	if err != nil {
		return b, err
	}
	address := service + "/" + u.Host
	switch {
	case hasKey:
		credential, err := container.NewSharedKeyCredential(account, key)
		if err == nil {
			b.client, err = container.NewClientWithSharedKeyCredential(address, credential, azureOptions())
		}
		return b, err
	case token != "":
		b.client, err = container.NewClientWithNoCredential(address+"?"+strings.TrimPrefix(token, "?"), azureOptions())
		return b, err
	}
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err == nil {
		b.client, err = container.NewClient(address, identity, azureOptions())
	}
	return b, err
}

var (
	azureAccount = regexp.MustCompile(`^[A-Za-z0-9]+$`)
	// azureDomains are all that an identity's token may be shown to.
	azureDomains = []string{"blob.core.windows.net", "blob.core.usgovcloudapi.net", "blob.core.chinacloudapi.cn", "blob.core.cloudapi.de"}
)

func azureService(account string, options urlOptions) (string, error) {
	isSet := func(option, variable string) bool {
		on, _ := strconv.ParseBool(os.Getenv(variable))
		return options.on(option, on)
	}
	domain := strings.ToLower(cmp.Or(options.Get("domain"), os.Getenv("AZURE_STORAGE_DOMAIN"), azureDomains[0]))
	emulated := isSet("localemu", "AZURE_STORAGE_IS_LOCAL_EMULATOR")
	switch {
	case !azureAccount.MatchString(account):
		return "", errors.New("no storage account is named: set AZURE_STORAGE_ACCOUNT, to the name alone, or AZURE_STORAGE_CONNECTION_STRING")
	case emulated && isLoopback((&url.URL{Host: domain}).Hostname()):
		return "http://" + domain + "/" + account, nil
	case emulated || !strings.EqualFold(cmp.Or(options.Get("protocol"), os.Getenv("AZURE_STORAGE_PROTOCOL"), "https"), "https"):
		return "", errors.New("http is for an emulator on this machine: write ?localemu=true&protocol=http&domain=127.0.0.1:PORT")
	case !slices.Contains(azureDomains, domain):
		return "", fmt.Errorf("%s is not one of Azure's storage domains: use a SAS URL or a connection string", domain)
	case isSet("cdn", "AZURE_STORAGE_IS_CDN"):
		return "https://" + domain, nil
	}
	return "https://" + account + "." + domain, nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.HasSuffix("."+host, ".localhost")
}

func openSAS(u *url.URL) (b azureBucket, folder string, err error) {
	containerURL, folder, err := splitSAS(u)
	if err == nil {
		b.client, err = container.NewClientWithNoCredential(containerURL, azureOptions())
	}
	return b, folder, err
}

func splitSAS(u *url.URL) (containerURL, folder string, err error) {
	parts, err := blob.ParseURL(u.String())
	if err != nil || parts.ContainerName == "" {
		return "", "", errors.New("the SAS URL names no container: write https://ACCOUNT.blob.core.windows.net/CONTAINER?TOKEN")
	}
	folder, parts.BlobName = parts.BlobName, ""
	return parts.String(), folder, nil
}

// blobName spells a key as every release has, so that stored traces are found.
var blobName = strings.NewReplacer(`"`, "__0x22__", "#", "__0x23__", "%", "__0x25__", "?", "__0x3f__", `\`, "__0x5c__").Replace

func (b azureBucket) stat(ctx context.Context, key string) (sum checksum, err error) {
	properties, err := b.client.NewBlobClient(blobName(key)).GetProperties(ctx, nil)
	for name, value := range properties.Metadata {
		if strings.EqualFold(name, checksumKey) {
			sum.SHA256 = *value
		}
	}
	sum.Size = *cmp.Or(properties.ContentLength, new(int64))
	return sum, err
}

func (b azureBucket) get(ctx context.Context, key string) (io.ReadCloser, error) {
	response, err := b.client.NewBlobClient(blobName(key)).DownloadStream(ctx, nil)
	return response.Body, err
}

func (b azureBucket) put(ctx context.Context, key string, o object) error {
	options := blockblob.UploadOptions{
		Metadata:                map[string]*string{checksumKey: &o.SHA256},
		HTTPHeaders:             &blob.HTTPHeaders{BlobContentType: &o.contentType},
		TransactionalValidation: blob.TransferValidationTypeMD5(o.md5),
	}
	if o.onlyIfAbsent {
		options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
	}
	_, err := b.client.NewBlockBlobClient(blobName(key)).Upload(ctx, streaming.NopCloser(o.content), &options)
	return err
}

func (b azureBucket) list(ctx context.Context, prefix, page string) (l listing, err error) {
	options := container.ListBlobsHierarchyOptions{Prefix: new(blobName(prefix))}
	if page != "" {
		options.Marker = &page
	}
	list, err := b.client.NewListBlobsHierarchyPager("/", &options).NextPage(ctx)
	if err != nil || list.Segment == nil {
		return l, err
	}
	for _, folder := range list.Segment.BlobPrefixes {
		l.folders = append(l.folders, *cmp.Or(folder.Name, new(string)))
	}
	for _, file := range list.Segment.BlobItems {
		l.files = append(l.files, *cmp.Or(file.Name, new(string)))
	}
	l.next = *cmp.Or(list.NextMarker, new(string))
	return l, nil
}

func (b azureBucket) remove(ctx context.Context, key string) error {
	_, err := b.client.NewBlobClient(blobName(key)).Delete(ctx, nil)
	return err
}
