package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// S3 is a Store under a prefix of a bucket.
type S3 struct {
	// Buffers may be replaced before the first call.
	Buffers *Buffers

	service    *S3Service
	bucket     *bucket
	bucketName string
	prefix     string // empty, or with a trailing slash
	url        string

	// isDown is set while requests fail to their last attempt. The next ones then
	// get only one, or cleaning up in an outage would take minutes.
	isDown  atomic.Bool
	journal atomic.Pointer[s3Journal]
	// manifest is the last that was read or put.
	manifest atomic.Pointer[taggedFile]

	mu   sync.Mutex
	open map[string]*object // by name
}

// At returns the Store at a resolved s3:// location, without a request.
func (s *S3Service) At(location string) (*S3, error) {
	name, prefix, _ := strings.Cut(location[len("s3://"):], "/")
	if name == "" || strings.ContainsAny(name, "*?[: ") {
		return nil, fmt.Errorf("%w: %q is not the name of a bucket", ErrScheme, name)
	}
	if s.expressVariable != "" && !isDirectoryBucket(name) {
		return nil, fmt.Errorf("%w: %s is set, but %s is not the name of a directory bucket", ErrScheme, s.expressVariable, name)
	}
	// As LanceDB does, take escapes for what they stand for.
	key, err := url.PathUnescape(prefix)
	if err != nil {
		key = prefix
	}
	if key != "" {
		if !fs.ValidPath(key) || key == "." {
			return nil, fmt.Errorf(`%w: %q has an empty, "." or ".." part`, ErrScheme, prefix)
		}
		key += "/"
	}
	b, _ := s.buckets.LoadOrStore(name, &bucket{})
	return &S3{Buffers: &defaultBuffers, service: s, bucket: b.(*bucket), bucketName: name, prefix: key, url: SignedURL(location), open: map[string]*object{}}, nil
}

// URL implements Store.
func (s *S3) URL() string { return s.url }

// Remote implements Store.
func (s *S3) Remote() *S3 { return s }

func (s *S3) urlOf(name string) string { return strings.TrimSuffix(s.url+"/"+name, "/.") }

// key refuses names that lead out of the prefix, as a manifest's might.
func (s *S3) key(name string) (*string, error) {
	if !fs.ValidPath(name) || name == "." {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return new(s.prefix + name), nil
}

// List implements Store.
func (s *S3) List(ctx context.Context, dir string) (entries []Entry, err error) {
	err = s.Walk(ctx, dir, mostKeys, func(page []Listed) bool {
		for _, listed := range page {
			entries = append(entries, listed.Entry)
		}
		return true
	})
	return entries, err
}

// Listed is an entry with a tag, which differs between files of other contents.
type Listed struct {
	Entry
	Tag      string
	modified time.Time
}

// mostKeys is the longest page that S3 gives.
const mostKeys = 1000

// Walk lists dir a page at a time, while visit returns true. The first page has
// at most firstPage entries. Files come in the order of their names if IsOrdered.
func (s *S3) Walk(ctx context.Context, dir string, firstPage int32, visit func([]Listed) bool) error {
	prefix := s.prefix
	if dir != "." {
		key, err := s.key(dir)
		if err != nil {
			return err
		}
		prefix = *key + "/"
	}
	in := s3.ListObjectsV2Input{Bucket: &s.bucketName, Prefix: &prefix, Delimiter: new("/"), MaxKeys: &firstPage}
	for {
		var out *s3.ListObjectsV2Output
		if _, err := s.request(ctx, "listing", dir, func(ctx context.Context, option func(*s3.Options)) (err error) {
			out, err = s.service.client.ListObjectsV2(ctx, &in, option)
			return err
		}); err != nil {
			return err
		}
		page := make([]Listed, 0, len(out.Contents)+len(out.CommonPrefixes))
		add := func(key *string, isDir bool, tag *string, modified *time.Time) {
			// Consoles mark a folder by an object with its own name.
			if name := strings.TrimSuffix(strings.TrimPrefix(aws.ToString(key), prefix), "/"); name != "" {
				page = append(page, Listed{Entry{name, isDir}, aws.ToString(tag), cmp.Or(aws.ToTime(modified), time.Now())})
			}
		}
		for _, file := range out.Contents {
			add(file.Key, strings.HasSuffix(aws.ToString(file.Key), "/"), file.ETag, file.LastModified)
		}
		for _, folder := range out.CommonPrefixes {
			add(folder.Prefix, true, nil, nil)
		}
		if !visit(page) || !aws.ToBool(out.IsTruncated) {
			return nil
		}
		if next := aws.ToString(out.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return fmt.Errorf("listing %s: the store cut the list short, and gave no way to go on", s.urlOf(dir))
		}
		in.ContinuationToken, in.MaxKeys = out.NextContinuationToken, new(int32(mostKeys))
	}
}

// IsOrdered is false for the directory buckets of S3 Express.
func (s *S3) IsOrdered() bool { return !isDirectoryBucket(s.bucketName) }

// isDirectoryBucket is also true for the access point of one.
func isDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

// withChecksum adds Content-MD5, unless another checksum was asked for. A bucket with
// Object Lock takes no data without one, and this is the one that most stores know.
// Directory buckets have neither MD5 nor Object Lock.
func (s *S3) withChecksum(o *s3.Options) {
	if s.service.checksum == "" && !isDirectoryBucket(s.bucketName) {
		o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
	}
}

// size fails with fs.ErrNotExist if there is no such file.
func (s *S3) size(ctx context.Context, name string) (size int64, err error) {
	key, err := s.key(name)
	if err != nil {
		return 0, err
	}
	_, err = s.request(ctx, "looking for", name, func(ctx context.Context, option func(*s3.Options)) error {
		out, err := s.service.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucketName, Key: key}, option, s.service.withCustomerKey)
		if err == nil {
			size = aws.ToInt64(out.ContentLength)
		}
		return err
	})
	return size, err
}

func (s *S3) put(ctx context.Context, name string, data []byte, ifNoneMatch *string) (tag string, inDoubt bool, err error) {
	key, err := s.key(name)
	if err != nil {
		return "", false, err
	}
	inDoubt, err = s.request(ctx, "writing", name, func(ctx context.Context, option func(*s3.Options)) error {
		out, err := s.service.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &s.bucketName, Key: key, Body: bytes.NewReader(data), IfNoneMatch: ifNoneMatch,
			ContentType: s.service.contentType, ChecksumAlgorithm: s.service.checksum,
			ServerSideEncryption: s.service.encryption, SSEKMSKeyId: s.service.kmsKey, BucketKeyEnabled: s.service.bucketKey,
		}, option, s.service.withCustomerKey, s.withChecksum)
		if err == nil {
			tag = aws.ToString(out.ETag)
		}
		return err
	})
	return tag, inDoubt, err
}

// PutIfAbsent implements Store.
func (s *S3) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := s.checkCondition(ctx); err != nil {
		return err
	}
	if path.Dir(name) == versionsDir {
		if err := s.journal.Load().noteManifest(ctx, name); err != nil {
			return err
		}
	}
	tag, inDoubt, err := s.put(ctx, name, data, new("*"))
	if err == nil {
		s.remember(taggedFile{name, tag, data})
	}
	taken := statusOf(err) == http.StatusPreconditionFailed
	if taken && inDoubt { // perhaps by our own earlier attempt
		var found []byte
		if found, err = ReadAll(ctx, s, name); err == nil && bytes.Equal(found, data) {
			return nil
		}
		taken = err == nil
	}
	switch {
	case taken:
		return &fs.PathError{Op: "put", Path: s.urlOf(name), Err: fs.ErrExist}
	case err != nil && inDoubt:
		return fmt.Errorf("%s; %w", err.Error(), ErrMayLand)
	}
	return err
}

// checkCondition finds out, once for a bucket, whether the store honours
// If-None-Match. One that ignores it would let us replace another's commit.
func (s *S3) checkCondition(ctx context.Context) error {
	if s.service.writeRefusal != nil {
		return s.service.writeRefusal
	}
	b := s.bucket
	b.probing.Lock()
	defer b.probing.Unlock()
	if b.probed {
		return b.refusal
	}
	// As an empty journal, it is swept up if we die.
	stem, end := beginStem()
	defer end()
	name := partName(stem, 0)
	if err := ctx.Err(); err != nil {
		return err
	}
	patient, cancel := lingering(ctx) // so that the removal comes last
	defer cancel()
	var err error
	// The third allows for a drop of the table between the first two.
	for puts := 0; err == nil && puts < 3; puts++ {
		_, _, err = s.put(patient, name, nil, new("*"))
	}
	_ = s.Remove(patient, name)
	switch status := statusOf(err); {
	case err == nil || status == http.StatusNotImplemented:
		b.refusal = fmt.Errorf("%w: the store of the bucket %s does not honour If-None-Match, so a commit of ours could replace another writer's", ErrScheme, s.bucketName)
	case status != http.StatusPreconditionFailed:
		return err
	}
	b.probed = true
	return b.refusal
}

// Remove implements Store.
func (s *S3) Remove(ctx context.Context, name string) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	_, err = s.request(ctx, "removing", name, func(ctx context.Context, option func(*s3.Options)) error {
		_, err := s.service.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucketName, Key: key}, option)
		return err
	})
	return unlessGone(err)
}

// Exclude implements Store. S3 has no lock that ends with its owner, so it keeps nobody out.
func (s *S3) Exclude(ctx context.Context, _ func()) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return func() {}, nil
}
