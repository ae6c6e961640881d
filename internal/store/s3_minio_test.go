package store_test

import (
	"crypto/rand"
	"os"
	"testing"

	"lancekeeper/internal/store"
	"lancekeeper/internal/store/s3test"
	"lancekeeper/internal/store/storetest"
)

// Unlike gofakes3, MinIO checks signatures and keys. Unlike AWS, it demands no checksum under Object Lock.
func TestMinIO(t *testing.T) {
	program := os.Getenv(s3test.MinIOVariable)
	if program == "" {
		t.Skip("run by `make test-s3-server`")
	}
	minio, err := s3test.StartMinIO(program)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(minio.Close)
	open := func(t *testing.T, bucket string, set variables) store.Store {
		s, err := storeWith(minio.Settings(), set, "s3://"+bucket+"/"+rand.Text())
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	storetest.Suite(t, func(t *testing.T) store.Store { return open(t, s3test.Bucket, nil) })

	for name, set := range map[string]variables{
		"md5":          nil,
		"sha256":       {"AWS_CHECKSUM_ALGORITHM": "sha256"},
		"crc64nvme":    {"AWS_CHECKSUM_ALGORITHM": "crc64nvme"},
		"unsigned":     {"AWS_UNSIGNED_PAYLOAD": "true", "AWS_REQUEST_PAYER": "true"},
		"kms":          {"AWS_SERVER_SIDE_ENCRYPTION": "aws:kms", "AWS_SSE_KMS_KEY_ID": s3test.KMSKey, "AWS_SSE_BUCKET_KEY_ENABLED": "true"},
		"customer key": {"AWS_SERVER_SIDE_ENCRYPTION": "sse-c", "AWS_SSE_CUSTOMER_KEY_BASE64": customerKey},
	} {
		t.Run("object lock with "+name, func(t *testing.T) {
			if err := roundTrip(t.Context(), open(t, s3test.LockedBucket, set)); err != nil {
				t.Error(err)
			}
		})
	}
}
