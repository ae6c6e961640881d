package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// At returns the Store at a resolved s3:// location, without a request.
func (s *S3Service) At(location string) (*ObjectStore, error) {
	name, prefix, _ := strings.Cut(location[len("s3://"):], "/")
	if name == "" || strings.ContainsAny(name, "*?[: ") {
		return nil, fmt.Errorf("%w: %q is not the name of a bucket", ErrScheme, name)
	}
	// These are the names of S3 Express's directory buckets, and of their access points.
	isDirectory := strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
	if s.expressVariable != "" && !isDirectory {
		return nil, fmt.Errorf("%w: %s is set, but %s is not the name of a directory bucket", ErrScheme, s.expressVariable, name)
	}
	b, _ := s.buckets.LoadOrStore(name, &bucket{
		api: &s3Bucket{S3Service: s, name: name, isDirectory: isDirectory}, name: name,
		ordered: !isDirectory, listsUploadsByFolder: isDirectory,
		partBytes: s.partBytes, attempts: s.attempts, backoff: s.Backoff, writeRefusal: s.writeRefusal,
	})
	return newObjectStore(b.(*bucket), prefix, location)
}

// s3Bucket implements bucketAPI.
type s3Bucket struct {
	*S3Service
	name         string
	isDirectory  bool
	actualRegion atomic.Pointer[string] // set if it is not the configured one
}

// callS3 makes one request in the bucket's region, and learns that region from a refusal.
func callS3[In, Out any](ctx context.Context, b *s3Bucket, method func(context.Context, *In, ...func(*s3.Options)) (*Out, error), in *In, options ...func(*s3.Options)) (*Out, error) {
	region := *cmp.Or(b.actualRegion.Load(), &b.region)
	out, err := method(ctx, in, append(options, func(o *s3.Options) {
		// LanceDB's endpoint for virtual hosts includes the bucket, which the SDK adds again.
		if o.Region = region; o.BaseEndpoint != nil && !o.UsePathStyle {
			o.BaseEndpoint = new(strings.Replace(*o.BaseEndpoint, "://"+b.name+".", "://", 1))
		}
	})...)
	if err == nil {
		return out, nil
	}
	failure := b.explain(err)
	if actual := regionIn(err); actual != "" && actual != region {
		b.actualRegion.Store(&actual)
		failure.redirected = true
	}
	return nil, failure
}

// optional returns nil for an empty string, which the SDK then leaves out.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (b *s3Bucket) list(ctx context.Context, prefix, token string, limit int32) (listPage, error) {
	out, err := callS3(ctx, b, b.client.ListObjectsV2, &s3.ListObjectsV2Input{
		Bucket: &b.name, Prefix: &prefix, Delimiter: new("/"), MaxKeys: &limit, ContinuationToken: optional(token),
	})
	if err != nil {
		return listPage{}, err
	}
	page := make([]Listed, 0, len(out.Contents)+len(out.CommonPrefixes))
	add := func(key *string, isDir bool, tag *string, size *int64, modified *time.Time) {
		// Consoles mark a folder by an object with the folder's name.
		if name := strings.TrimSuffix(strings.TrimPrefix(aws.ToString(key), prefix), "/"); name != "" {
			page = append(page, Listed{Entry{name, isDir}, aws.ToString(tag), aws.ToInt64(size), cmp.Or(aws.ToTime(modified), time.Now())})
		}
	}
	for _, file := range out.Contents {
		add(file.Key, strings.HasSuffix(aws.ToString(file.Key), "/"), file.ETag, file.Size, file.LastModified)
	}
	for _, folder := range out.CommonPrefixes {
		add(folder.Prefix, true, nil, nil, nil)
	}
	return listPage{page, aws.ToBool(out.IsTruncated), aws.ToString(out.NextContinuationToken)}, nil
}

func (b *s3Bucket) stat(ctx context.Context, key string) (size int64, tag string, err error) {
	out, err := callS3(ctx, b, b.client.HeadObject, &s3.HeadObjectInput{Bucket: &b.name, Key: &key}, b.withCustomerKey)
	if err != nil {
		return 0, "", err
	}
	return aws.ToInt64(out.ContentLength), aws.ToString(out.ETag), nil
}

func (b *s3Bucket) get(ctx context.Context, key, span, tag string, receive func(download) error) error {
	out, err := callS3(ctx, b, b.client.GetObject, &s3.GetObjectInput{Bucket: &b.name, Key: &key, Range: optional(span), IfMatch: optional(tag)}, b.withCustomerKey)
	if err != nil {
		return err
	}
	defer func() { _ = out.Body.Close() }()
	length := *cmp.Or(out.ContentLength, new(int64(-1)))
	if err := receive(download{out.Body, length, aws.ToString(out.ContentRange), aws.ToString(out.ETag)}); err != nil {
		return b.explain(err)
	}
	return nil
}

func (b *s3Bucket) put(ctx context.Context, key string, data []byte, ifAbsent bool) (tag string, err error) {
	in := &s3.PutObjectInput{
		Bucket: &b.name, Key: &key, Body: bytes.NewReader(data), ContentType: b.contentType, ChecksumAlgorithm: b.checksum,
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey, BucketKeyEnabled: b.bucketKey,
	}
	if ifAbsent {
		in.IfNoneMatch = new("*")
	}
	out, err := callS3(ctx, b, b.client.PutObject, in, b.withCustomerKey, b.withChecksum)
	if err != nil {
		return "", err
	}
	return aws.ToString(out.ETag), nil
}

// withChecksum adds Content-MD5, unless another checksum was asked for. A bucket with
// Object Lock takes no data without one, and this is the one that most stores know.
// Directory buckets have neither MD5 nor Object Lock.
func (b *s3Bucket) withChecksum(o *s3.Options) {
	if b.checksum == "" && !b.isDirectory {
		o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
	}
}

func (b *s3Bucket) remove(ctx context.Context, key string) error {
	_, err := callS3(ctx, b, b.client.DeleteObject, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key})
	return err
}

func (b *s3Bucket) beginUpload(ctx context.Context, key string) (upload, error) {
	out, err := callS3(ctx, b, b.client.CreateMultipartUpload, &s3.CreateMultipartUploadInput{
		Bucket: &b.name, Key: &key, ContentType: b.contentType, ChecksumAlgorithm: b.checksum,
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey, BucketKeyEnabled: b.bucketKey,
	}, b.withCustomerKey)
	if err != nil {
		return nil, err
	}
	return &s3Upload{bucket: b, key: &key, id: out.UploadId}, nil
}

func (b *s3Bucket) listUploads(ctx context.Context, prefix string) (map[string][]upload, error) {
	out, err := callS3(ctx, b, b.client.ListMultipartUploads, &s3.ListMultipartUploadsInput{Bucket: &b.name, Prefix: &prefix})
	if err != nil {
		return nil, err
	}
	uploads := map[string][]upload{}
	for _, u := range out.Uploads {
		key := aws.ToString(u.Key)
		uploads[key] = append(uploads[key], &s3Upload{bucket: b, key: u.Key, id: u.UploadId})
	}
	return uploads, nil
}

type s3Upload struct {
	bucket  *s3Bucket
	key, id *string

	mu    sync.Mutex
	parts []types.CompletedPart // in the order of their arrival
}

func (u *s3Upload) putPart(ctx context.Context, number int32, data []byte) error {
	b := u.bucket
	out, err := callS3(ctx, b, b.client.UploadPart, &s3.UploadPartInput{
		Bucket: &b.name, Key: u.key, UploadId: u.id, PartNumber: &number, Body: bytes.NewReader(data), ChecksumAlgorithm: b.checksum,
	}, b.withCustomerKey, b.withChecksum)
	if err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.parts = append(u.parts, types.CompletedPart{PartNumber: &number, ETag: out.ETag, ChecksumSHA256: out.ChecksumSHA256, ChecksumCRC64NVME: out.ChecksumCRC64NVME})
	return nil
}

func (u *s3Upload) complete(ctx context.Context) error {
	b := u.bucket
	slices.SortFunc(u.parts, func(x, y types.CompletedPart) int { return cmp.Compare(*x.PartNumber, *y.PartNumber) })
	_, err := callS3(ctx, b, b.client.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &b.name, Key: u.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	}, b.withCustomerKey)
	return err
}

func (u *s3Upload) abort(ctx context.Context) error {
	b := u.bucket
	_, err := callS3(ctx, b, b.client.AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: u.key, UploadId: u.id})
	return err
}

// regionIn returns the region that a refusal names as the bucket's.
func regionIn(err error) string {
	reply, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || reply.HTTPStatusCode() != http.StatusMovedPermanently && reply.HTTPStatusCode() != http.StatusBadRequest {
		return ""
	}
	return reply.Response.Header.Get("X-Amz-Bucket-Region")
}

// explain classifies an error. It keeps only the text, without the secrets, as a
// server may quote a request.
func (s *S3Service) explain(err error) *requestError {
	e, cause, code := &requestError{}, err, ""
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		e.status, cause = reply.HTTPStatusCode(), reply.Err
	} else if call, ok := errors.AsType[*smithy.OperationError](err); ok {
		cause = call.Err
	}
	e.text = fmt.Sprint(cause)
	if api, ok := errors.AsType[smithy.APIError](cause); ok {
		code = api.ErrorCode()
		e.text = strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.status, code, api.ErrorMessage()), ": ")
	}
	// A missing bucket is a wrong setting, not a dropped table.
	if e.notFound = e.status == http.StatusNotFound && code != "NoSuchBucket"; e.notFound {
		e.text = syscall.ENOENT.Error() // as a local store says it
	}
	keys := cmp.Or(s.secrets.Load(), &aws.Credentials{})
	for _, secret := range []string{keys.SecretAccessKey, keys.SessionToken, s.customerKey} {
		if secret != "" {
			e.text = strings.ReplaceAll(e.text, secret, "[secret]")
		}
	}
	if !errors.Is(err, errCredentials) { // else nothing was sent, and a retry cannot help
		e.transient, e.mayHaveArrived = s.isTransient(err, e.status, code), mayHaveArrived(err, e.status, code)
	}
	return e
}

func (s *S3Service) isTransient(err error, status int, code string) bool {
	switch {
	case status == http.StatusTooManyRequests, code == "ConditionalRequestConflict", code == "OperationAborted":
		return true
	case status == http.StatusOK: // a listing that broke off, or an upload that failed at its end
		return true
	}
	return errors.Is(err, errBrokenBody) || errors.Is(err, context.DeadlineExceeded) || s.retryer.IsErrorRetryable(err)
}

func mayHaveArrived(err error, status int, code string) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return false
	}
	refused := status >= 300 && status < 500 || status == http.StatusNotImplemented || code == "SlowDown"
	return !refused
}
