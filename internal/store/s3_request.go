package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
)

// attempt makes one request. The option belongs in its call of the client.
type attempt func(ctx context.Context, option func(*s3.Options)) error

// request repeats an attempt while its failure may pass. inDoubt says that one
// of them failed in a way that leaves open whether it took effect, or still will.
func (s *S3) request(ctx context.Context, verb, name string, try attempt) (inDoubt bool, err error) {
	for failures := 1; ctx.Err() == nil; failures++ {
		region := *cmp.Or(s.bucket.region.Load(), &s.service.region)
		limited, cancel := context.WithTimeout(ctx, attemptTime)
		cause := try(limited, func(o *s3.Options) {
			// LanceDB wants the bucket in the name of a virtual host, and the SDK adds it.
			if o.Region = region; o.BaseEndpoint != nil && !o.UsePathStyle {
				o.BaseEndpoint = new(strings.Replace(*o.BaseEndpoint, "://"+s.bucketName+".", "://", 1))
			}
		})
		if cancel(); cause == nil {
			s.isDown.Store(false)
			return inDoubt, nil
		}
		failure := s.service.explain(verb+" "+s.urlOf(name), cause)
		if inDoubt = inDoubt || mayHaveArrived(cause, failure); ctx.Err() != nil {
			break
		}
		if actual := regionIn(cause); actual != "" && actual != region && failures < s.service.attempts {
			s.bucket.region.Store(&actual)
			continue
		}
		mayPass := s.service.mayPass(cause, failure)
		if !mayPass || failures >= s.service.attempts || s.isDown.Load() {
			s.isDown.Store(mayPass)
			return inDoubt, failure
		}
		select {
		case <-time.After(s.service.Pause(failures)):
		case <-ctx.Done():
		}
	}
	return inDoubt, ctx.Err()
}

func mayHaveArrived(cause error, failure *s3Error) bool {
	if network, ok := errors.AsType[*net.OpError](cause); ok && network.Op == "dial" || errors.Is(cause, errCredentials) {
		return false
	}
	refused := failure.status >= 300 && failure.status < 500 || failure.status == http.StatusNotImplemented || failure.code == "SlowDown"
	return !refused
}

// regionIn returns the region that a refusal names as the bucket's.
func regionIn(err error) string {
	reply, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || reply.HTTPStatusCode() != http.StatusMovedPermanently && reply.HTTPStatusCode() != http.StatusBadRequest {
		return ""
	}
	return reply.Response.Header.Get("X-Amz-Bucket-Region")
}

// s3Error is a failed request, in words that are fit for a log.
type s3Error struct {
	text   string
	status int // 0 without a reply
	code   string
}

func (e *s3Error) Error() string { return e.text }

func (e *s3Error) Is(target error) bool {
	switch target {
	case fs.ErrNotExist: // a missing bucket is a wrong setting, not a dropped table
		return e.status == http.StatusNotFound && e.code != "NoSuchBucket"
	case fs.ErrPermission:
		return e.status == http.StatusForbidden
	}
	return false
}

func statusOf(err error) int {
	if failure, ok := errors.AsType[*s3Error](err); ok {
		return failure.status
	}
	return 0
}

// explain keeps nothing of err but its text, as a server may quote a request.
func (s *S3Service) explain(what string, err error) *s3Error {
	e := &s3Error{}
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		e.status, err = reply.HTTPStatusCode(), reply.Err
	} else if call, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = call.Err
	}
	e.text = fmt.Sprintf("%s: %v", what, err)
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		e.code = api.ErrorCode()
		e.text = strings.TrimSuffix(fmt.Sprintf("%s: %d %s: %s", what, e.status, e.code, api.ErrorMessage()), ": ")
	}
	if e.Is(fs.ErrNotExist) { // in the words of a local store
		e.text = fmt.Sprintf("%s: %v", what, syscall.ENOENT)
	}
	keys := cmp.Or(s.secrets.Load(), &aws.Credentials{})
	for _, secret := range []string{keys.SecretAccessKey, keys.SessionToken, s.customerKey} {
		if secret != "" {
			e.text = strings.ReplaceAll(e.text, secret, "[secret]")
		}
	}
	return e
}

// errBrokenBody marks a reply that ended early.
var errBrokenBody = errors.New("the reply broke off")

func (s *S3Service) mayPass(err error, failure *s3Error) bool {
	switch {
	case errors.Is(err, errCredentials):
		return false
	case failure.status == http.StatusTooManyRequests, failure.code == "ConditionalRequestConflict", failure.code == "OperationAborted":
		return true
	case failure.status == http.StatusOK: // a listing that broke off, or an upload that failed at its end
		return true
	}
	return errors.Is(err, errBrokenBody) || errors.Is(err, context.DeadlineExceeded) || s.retryer.IsErrorRetryable(err)
}
