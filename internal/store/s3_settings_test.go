package store_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"lancekeeper/internal/store"
	"lancekeeper/internal/store/s3test"
)

type variables = map[string]string

var customerKey = base64.StdEncoding.EncodeToString([]byte("a key that has thirty-two bytes."))

func storeWith(settings aws.Config, set variables, location string) (*store.ObjectStore, error) {
	service, err := store.NewS3Service(settings, func(name string) string {
		return cmp.Or(set[name], variables{"AWS_ALLOW_HTTP": "true"}[name])
	})
	if err != nil {
		return nil, err
	}
	return service.At(location)
}

// roundTrip writes and reads a file of one put and one of three parts, and lists them.
func roundTrip(ctx context.Context, s store.Store) error {
	for name, data := range map[string][]byte{"small": noise(100), "large": noise(11 << 20)} {
		if err := store.WriteAll(ctx, s, name, data); err != nil {
			return err
		}
		if got, err := store.ReadAll(ctx, s, name); err != nil || !bytes.Equal(got, data) {
			return cmp.Or(err, fmt.Errorf("%s has changed", name))
		}
	}
	_, err := s.List(ctx, ".")
	return err
}

// recorded returns the requests that the server gets from now on.
func recorded(server *s3test.Server) func() []*http.Request {
	var mu sync.Mutex
	var requests []*http.Request
	server.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		requests = append(requests, r.Clone(r.Context()))
		mu.Unlock()
		next.ServeHTTP(w, r)
	})
	return func() []*http.Request {
		mu.Lock()
		defer mu.Unlock()
		return requests
	}
}

func kindOf(r *http.Request) string {
	kind, _, _ := strings.Cut(s3test.Describe(r), " ")
	if r.URL.Query().Has("uploads") {
		return "BEGIN"
	}
	return cmp.Or(variables{"PUT-UPLOAD": "PART", "POST-UPLOAD": "END"}[kind], kind)
}

func TestS3SettingsReachTheRightRequests(t *testing.T) {
	const all, sse = "BEGIN DELETE END GET LIST PART PUT", "X-Amz-Server-Side-Encryption"
	kms := variables{"AWS_SERVER_SIDE_ENCRYPTION": "aws:kms", "AWS_SSE_KMS_KEY_ID": "k", "AWS_SSE_BUCKET_KEY_ENABLED": "off"}
	for _, c := range []struct {
		set           variables
		header, value string // any value, if that is empty
		kinds         string // have the header in every request, and the others in none
	}{
		{nil, "Content-Md5", "", "PART PUT"},
		{variables{"AWS_CHECKSUM_ALGORITHM": "sha256"}, "X-Amz-Checksum-Sha256", "", "PART PUT"},
		{variables{"AWS_CHECKSUM_ALGORITHM": "CRC64NVME"}, "X-Amz-Checksum-Algorithm", "CRC64NVME", "BEGIN"},
		{variables{"AWS_REQUEST_PAYER": "Requester"}, "X-Amz-Request-Payer", "requester", all},
		{variables{"request_payer": "true"}, "X-Amz-Request-Payer", "requester", all},
		{variables{"AWS_SKIP_SIGNATURE": "true"}, "Authorization", "", ""},
		{variables{"AWS_UNSIGNED_PAYLOAD": "1"}, "X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD", all},
		{variables{"AWS_DEFAULT_CONTENT_TYPE": "a/b"}, "Content-Type", "a/b", "BEGIN PUT"},
		{variables{"SERVER_SIDE_ENCRYPTION": "AES256"}, sse, "AES256", "BEGIN PUT"},
		{kms, sse + "-Aws-Kms-Key-Id", "k", "BEGIN PUT"},
		{kms, sse + "-Bucket-Key-Enabled", "false", "BEGIN PUT"},
		{variables{"AWS_SERVER_SIDE_ENCRYPTION": "sse-c", "AWS_SSE_CUSTOMER_KEY_BASE64": customerKey + "\n"}, sse + "-Customer-Key", customerKey, "BEGIN END GET PART PUT"},
		{variables{"AWS_SSE_CUSTOMER_KEY_BASE64": customerKey}, sse + "-Customer-Key", "", ""},
	} {
		t.Run(c.header, func(t *testing.T) {
			server, _ := newS3(t)
			requests := recorded(server)
			s, err := storeWith(server.Settings(), c.set, "s3://bucket/t")
			if err == nil {
				err = roundTrip(t.Context(), s)
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, r := range requests() {
				got := r.Header.Get(c.header)
				if has := got != "" && got == cmp.Or(c.value, got); has != slices.Contains(strings.Fields(c.kinds), kindOf(r)) {
					t.Errorf("%s has %q", s3test.Describe(r), got)
				}
			}
		})
	}
}

func TestS3Endpoints(t *testing.T) {
	server, _ := newS3(t)
	// Whatever the host's name, the connection goes to our server.
	settings := server.Settings()
	settings.BaseEndpoint, settings.HTTPClient = new("http://profile.localhost"), &http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", server.Listener.Addr().String())
		},
	}}
	for want, set := range map[string]variables{
		"profile.localhost/bucket/t/f": nil,
		"localhost:9/bucket/t/f":       {"AWS_ENDPOINT": "http://localhost:9", "ENDPOINT": "another program's"},
		"localhost:8/bucket/t/f":       {"AWS_ENDPOINT": "http://localhost:9", "aws_endpoint_url_s3": "http://localhost:8"},
		"bucket.localhost/t/f":         {"AWS_ENDPOINT": "http://bucket.localhost", "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true"},
	} {
		requests := recorded(server)
		s, err := storeWith(settings, set, "s3://bucket/t")
		if err != nil {
			t.Fatal(err)
		}
		_ = s.Remove(t.Context(), "f") // gofakes3 knows no virtual hosts
		if r := requests()[0]; r.Host+r.URL.Path != want {
			t.Errorf("got %s%s, want %s", r.Host, r.URL.Path, want)
		}
	}
}

func TestS3SettingsAreRefusedByName(t *testing.T) {
	server, _ := newS3(t)
	for want, set := range map[string]variables{
		"set AWS_ALLOW_HTTP=true":                   {"AWS_ALLOW_HTTP": "no"},
		"with no password":                          {"AWS_ENDPOINT": "https://me:hush@localhost"},
		"ENDPOINT is the store's URL to Lance":      {"ENDPOINT": "hush"},
		"AWS_SERVER_SIDE_ENCRYPTION must be AES256": {"AWS_SERVER_SIDE_ENCRYPTION": "hush"},
		"AWS_SSE_CUSTOMER_KEY_BASE64 must be a key": {"AWS_SERVER_SIDE_ENCRYPTION": "sse-c", "AWS_SSE_CUSTOMER_KEY_BASE64": "hush"},
		"AWS_CHECKSUM_ALGORITHM must be sha256":     {"AWS_CHECKSUM_ALGORITHM": "hush"},
		"aws_request_payer must be true or false":   {"aws_request_payer": "hush"},
		"LANCE_INITIAL_UPLOAD_SIZE must be a":       {"LANCE_INITIAL_UPLOAD_SIZE": "5MB"},
		"AWS_S3_EXPRESS is set, but bucket is not":  {"AWS_S3_EXPRESS": "true"},
		"AWS_PROXY_URL is not supported; set HTTPS": {"AWS_PROXY_URL": "http://me:hush@localhost"},
		"CERTIFICATES is not supported; set AWS_CA": {"AWS_ALLOW_INVALID_CERTIFICATES": "true"},
	} {
		_, err := storeWith(server.Settings(), set, "s3://bucket/t")
		if text := fmt.Sprint(err); !errors.Is(err, store.ErrScheme) || !strings.Contains(text, want) || strings.Contains(text, "hush") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	harmless := variables{"AWS_PROXY_URL": "localhost", "https_proxy": "localhost", "AWS_ALLOW_INVALID_CERTIFICATES": "false"}
	if _, err := storeWith(server.Settings(), harmless, "s3://bucket/t"); err != nil {
		t.Error(err)
	}
}

func TestS3IsOnlyReadWhereOthersCommitWithoutTheCondition(t *testing.T) {
	server, _ := newS3(t)
	server.Put("t/f", "theirs")
	s, err := storeWith(server.Settings(), variables{"AWS_CONDITIONAL_PUT": "disabled"}, "s3://bucket/t")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := store.ReadAll(t.Context(), s, "f"); err != nil {
		t.Error(err)
	}
	for _, err := range []error{s.PutIfAbsent(t.Context(), "m", nil), store.WriteAll(t.Context(), s, "data/a", nil)} {
		if !errors.Is(err, store.ErrScheme) || !strings.Contains(err.Error(), "AWS_CONDITIONAL_PUT") || len(server.Objects("")) != 1 {
			t.Errorf("got %v", err)
		}
	}
}

func TestS3ErrorsHoldNoCustomerKey(t *testing.T) {
	server, _ := newS3(t)
	server.SetHook(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		s3test.Refuse(w, r, 400, "InvalidArgument", r.Header.Get("X-Amz-Server-Side-Encryption-Customer-Key"))
	})
	s, err := storeWith(server.Settings(), variables{"AWS_SERVER_SIDE_ENCRYPTION": "sse-c", "AWS_SSE_CUSTOMER_KEY_BASE64": customerKey}, "s3://bucket/t")
	if err == nil {
		_, err = s.Open(t.Context(), "f")
	}
	if !strings.HasSuffix(fmt.Sprint(err), "InvalidArgument: [secret]") {
		t.Errorf("got %v", err)
	}
}

func TestS3PartsHaveOneSize(t *testing.T) {
	for setting, want := range map[string][]int64{
		"":        {3 << 20, 5 << 20, 5 << 20},
		"1000":    {3 << 20, 5 << 20, 5 << 20},
		"6291456": {1 << 20, 6 << 20, 6 << 20},
	} {
		server, _ := newS3(t)
		requests := recorded(server)
		s, err := storeWith(server.Settings(), variables{"LANCE_INITIAL_UPLOAD_SIZE": setting}, "s3://bucket/t")
		if err == nil {
			err = store.WriteAll(t.Context(), s, "f", make([]byte, 13<<20))
		}
		var sizes []int64
		for _, r := range requests() {
			if kindOf(r) == "PART" {
				sizes = append(sizes, r.ContentLength)
			}
		}
		if slices.Sort(sizes); err != nil || !slices.Equal(sizes, want) {
			t.Errorf("%q: got %v, %v", setting, sizes, err)
		}
	}
}

func TestS3AFileOfTooManyPartsNamesTheRemedy(t *testing.T) {
	server, s := newS3(t)
	// Addresses without memory, as the writer must refuse before it reads them.
	huge, err := syscall.Mmap(-1, 0, 10_000*5<<20+1, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(huge) }()
	w, err := s.Create(t.Context(), "f")
	if err != nil {
		t.Fatal(err)
	}
	_, err = w.Write(huge)
	if !strings.Contains(fmt.Sprint(err), "set LANCE_INITIAL_UPLOAD_SIZE") || w.Finish() == nil || len(server.Objects("")) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestS3ADirectoryBucket(t *testing.T) {
	server, _ := newS3(t)
	s, err := storeWith(server.Settings(), variables{"AWS_S3_EXPRESS": "true"}, "s3://"+s3test.DirectoryBucket+"/t")
	if err == nil {
		err = roundTrip(t.Context(), s)
	}
	if err != nil || s.IsOrdered() {
		t.Errorf("got %v", err)
	}
}
