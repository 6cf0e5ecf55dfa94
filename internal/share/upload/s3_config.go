package upload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

var (
	// The last four tuned a client that added checksum headers and repeated requests, and have nothing to change.
	s3Texts = []string{
		"endpoint", "region", "profile", "ssetype", "kmskeyid", "role", "role_session_name", "role_external_id", "role_duration",
		"web_identity_token_file", "request_checksum_calculation", "response_checksum_validation", "rate_limiter_capacity", "awssdk",
	}
	s3Switches = []string{"anonymous", "accelerate", "dualstack", "fips", "disable_https", "use_path_style", "s3ForcePathStyle", "hostname_immutable"}
)

func openS3(ctx context.Context, u *url.URL) (*s3Bucket, error) {
	options, err := optionsOf(u, s3Texts, s3Switches)
	if err != nil {
		return nil, err
	}
	region := options.Get("region")
	if options.Has("endpoint") && os.Getenv("AWS_REGION")+os.Getenv("AWS_DEFAULT_REGION")+os.Getenv("AWS_PROFILE")+options.Get("profile") == "" {
		region = cmp.Or(region, "us-east-1") // Few compatible servers care for the region.
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithSharedConfigProfile(options.Get("profile")))
	if err != nil {
		return nil, err
	}
	if cfg.Region == "" {
		return nil, errors.New("no region is named: add ?region=REGION to the URL, or set AWS_REGION")
	}
	b := &s3Bucket{client: cfg.HTTPClient, encryption: options.Get("ssetype"), encryptionKey: options.Get("kmskeyid")}
	if b.encryption = strings.ToLower(b.encryption); b.encryption == "aes256" {
		b.encryption = "AES256"
	}
	if err := b.locate(ctx, u.Host, cfg, options); err != nil || options.on("anonymous", false) {
		return b, err
	}
	if b.credentials, err = s3Credentials(cfg, options); err != nil {
		return nil, err
	}
	if _, err := b.credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (%w)", err)
	}
	return b, nil
}

// s3Credentials assumes the URL's role, if it names one.
func s3Credentials(cfg aws.Config, options urlOptions) (aws.CredentialsProvider, error) {
	role, session := options.Get("role"), options.Get("role_session_name")
	if role == "" {
		return cfg.Credentials, nil
	}
	duration, err := time.ParseDuration(cmp.Or(options.Get("role_duration"), "0"))
	if err != nil {
		return nil, fmt.Errorf("the option role_duration: %w", err)
	}
	if file := options.Get("web_identity_token_file"); file != "" {
		return aws.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(cfg), role, stscreds.IdentityTokenFile(file),
			func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName, o.Duration = session, duration })), nil
	}
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = session, duration
		if id := options.Get("role_external_id"); id != "" {
			o.ExternalID = &id
		}
	})), nil
}

var (
	// hostLabel is a bucket's name that can lead a host's name and still match its certificate.
	hostLabel       = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$`)
	directoryBucket = regexp.MustCompile(`--([a-z0-9]+(?:-[a-z0-9]+)+)--x-s3$`)
)

// locate finds the bucket's address, and the names that its requests are signed with.
func (b *s3Bucket) locate(ctx context.Context, name string, cfg aws.Config, options urlOptions) error {
	server, dualStack, fips := configuredServer(ctx, cfg)
	b.service, b.region, b.directory = "s3", cfg.Region, directoryBucket.MatchString(name)
	if server = cmp.Or(options.Get("endpoint"), server); server == "" {
		// Every service of a region has one domain, and the SDK knows it.
		sibling, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sts.EndpointParameters{Region: &cfg.Region})
		if err != nil {
			return err
		}
		_, domain, _ := strings.Cut(sibling.URI.Host, cfg.Region+".")
		when := func(on bool, text string) string { return map[bool]string{true: text}[on] }
		service, zone, region := "s3", "", "."+cfg.Region
		if match := directoryBucket.FindStringSubmatch(name); match != nil {
			service, zone, b.service = "s3express", "-"+match[1], "s3express"
		} else if options.on("accelerate", false) {
			service, region = "s3-accelerate", ""
		}
		server = "http" + when(!options.on("disable_https", false), "s") + "://" + service + when(fips || options.on("fips", false), "-fips") + zone +
			when(dualStack || options.on("dualstack", false), ".dualstack") + region + "." + cmp.Or(domain, "amazonaws.com")
	}
	address, err := url.Parse(server)
	if err != nil || address.Host == "" {
		return errors.New("the endpoint is not a URL: write it as https://HOST:PORT")
	}
	// Few compatible servers have a host name for each bucket.
	pathStyle := options.on("s3ForcePathStyle", options.on("use_path_style", options.Has("endpoint"))) || options.on("hostname_immutable", false)
	if b.address = *address; pathStyle || !hostLabel.MatchString(name) || net.ParseIP(address.Hostname()) != nil {
		b.address.Path = strings.TrimSuffix(address.Path, "/") + "/" + name
	} else {
		b.address.Host = name + "." + address.Host
	}
	return nil
}

// configuredServer is what the environment and the profile say of S3's address.
func configuredServer(ctx context.Context, cfg aws.Config) (server string, dualStack, fips bool) {
	type source interface {
		GetServiceBaseEndpoint(context.Context, string) (string, bool, error)
		GetUseDualStackEndpoint(context.Context) (aws.DualStackEndpointState, bool, error)
		GetUseFIPSEndpoint(context.Context) (aws.FIPSEndpointState, bool, error)
	}
	for _, s := range cfg.ConfigSources {
		if s, ok := s.(source); ok {
			own, _, _ := s.GetServiceBaseEndpoint(ctx, "S3")
			stacks, _, _ := s.GetUseDualStackEndpoint(ctx)
			validated, _, _ := s.GetUseFIPSEndpoint(ctx)
			server = cmp.Or(server, own, os.Getenv("AWS_ENDPOINT_URL"))
			dualStack, fips = dualStack || stacks == aws.DualStackEndpointStateEnabled, fips || validated == aws.FIPSEndpointStateEnabled
		}
	}
	if ignored, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, cfg.ConfigSources); ignored {
		return "", dualStack, fips
	}
	return cmp.Or(server, aws.ToString(cfg.BaseEndpoint)), dualStack, fips
}
