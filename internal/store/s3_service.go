package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/cenkalti/backoff/v5"
)

const (
	defaultAttempts = 8
	// mostConnections exceeds what the workers use at once, so that every connection is reused.
	mostConnections = 256
)

// S3Service is an endpoint with its credentials, and what a process has learnt of it.
type S3Service struct {
	// Backoff gives the pauses between attempts. Tests shorten it before they call At.
	Backoff backoff.ExponentialBackOff

	lanceSettings
	client   *s3.Client
	region   string
	attempts int
	retryer  *retry.Standard
	secrets  atomic.Pointer[aws.Credentials]

	buckets sync.Map // name to *bucket
}

// environmentS3 is set up at the first s3:// location, so a local run pays nothing for it.
var environmentS3 struct {
	sync.Mutex
	service *S3Service
}

func s3FromEnvironment() (*S3Service, error) {
	environmentS3.Lock()
	defer environmentS3.Unlock()
	if environmentS3.service != nil {
		return environmentS3.service, nil
	}
	transport := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 5 * time.Second }).
		WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns, t.MaxIdleConnsPerHost, t.ResponseHeaderTimeout = mostConnections, mostConnections, 30*time.Second
		})
	settings, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings: %w", err)
	}
	environmentS3.service, err = NewS3Service(settings, os.Getenv)
	return environmentS3.service, err
}

// NewS3Service adds the variables that LanceDB reads to the SDK's settings.
func NewS3Service(settings aws.Config, getenv func(string) string) (*S3Service, error) {
	lance, err := readLanceSettings(getenv)
	if err != nil {
		return nil, err
	}
	service := &S3Service{
		// The first pause is 25 to 50 ms, and the longest 2.5 to 5 s.
		Backoff: backoff.ExponentialBackOff{
			InitialInterval: 37500 * time.Microsecond, MaxInterval: 3750 * time.Millisecond, Multiplier: 2, RandomizationFactor: 1.0 / 3,
		},
		lanceSettings: lance,
		retryer:       retry.NewStandard(),
	}
	service.attempts, settings.RetryMaxAttempts = cmp.Or(settings.RetryMaxAttempts, defaultAttempts), 0
	service.region = cmp.Or(settings.Region, "us-east-1")
	service.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		if endpoint := cmp.Or(lance.endpoint, aws.ToString(o.BaseEndpoint)); endpoint != "" {
			err = checkEndpoint(endpoint, lance.allowHTTP)
			o.BaseEndpoint, o.UsePathStyle = &endpoint, !lance.virtualHosts
		}
		o.Region = service.region
		// We retry whole calls: the SDK would not cover a body that breaks off,
		// nor tell whether an earlier attempt may have landed.
		o.Retryer = aws.NopRetryer{}
		// Many other stores refuse the SDK's trailing checksums. See withChecksum.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1 // a round trip for each part
		if lance.requesterPays {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Request-Payer", "requester"))
		}
		if lance.unsignedPayload {
			o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
		}
		if lance.skipSignature {
			o.Credentials = aws.AnonymousCredentials{}
		} else if o.Credentials != nil {
			o.Credentials = service.watched(o.Credentials)
		}
	})
	if err != nil {
		return nil, err
	}
	return service, nil
}

var errCredentials = errors.New("no AWS credentials")

// watched remembers the secrets in use, so that explain can take them out.
func (s *S3Service) watched(provider aws.CredentialsProvider) aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		found, err := provider.Retrieve(ctx)
		if _, quotesOutput := errors.AsType[*processcreds.ProviderError](err); quotesOutput {
			return found, fmt.Errorf("%w: credential_process failed, or printed something else than credentials", errCredentials)
		} else if err != nil {
			return found, fmt.Errorf("%w: %w", errCredentials, err)
		}
		s.secrets.Store(&found)
		return found, nil
	})
}
