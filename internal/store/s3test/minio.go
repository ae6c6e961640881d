package s3test

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	// MinIOVariable names the program. `make test-s3-server` sets it.
	MinIOVariable = "S3TEST_MINIO"
	// LockedBucket has Object Lock, and retains every object. Only MinIO has it.
	LockedBucket = "locked"
	// KMSKey is the one key of MinIO's key service.
	KMSKey = "dummy-kms-key"
)

// MinIO is a real server. It speaks TLS, without which it takes no customer keys.
type MinIO struct {
	address string
	client  *http.Client // which trusts it
	home    string
	process *exec.Cmd
}

// StartMinIO returns a server that the caller closes. It starts only where there is
// no network but loopback, so that it can reach nothing, whatever its defaults.
func StartMinIO(program string) (_ *MinIO, err error) {
	if interfaces, err := net.Interfaces(); err != nil || len(interfaces) > 1 {
		return nil, errors.New("MinIO is started only through scripts/loopback_only.sh")
	}
	m := &MinIO{}
	if m.home, err = os.MkdirTemp("", "minio-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			said, _ := os.ReadFile(filepath.Join(m.home, "log"))
			err = fmt.Errorf("starting MinIO: %w\n%s", err, said)
			m.Close()
		}
	}()
	if err := m.borrowCertificate(); err != nil {
		return nil, err
	}
	if err := m.start(program); err != nil {
		return nil, err
	}
	return m, m.makeBuckets()
}

// borrowCertificate takes that of an httptest server, and also its port.
func (m *MinIO) borrowCertificate() error {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	m.address, m.client = lender.Listener.Addr().String(), lender.Client()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	write := func(name, kind string, data []byte) error {
		return os.WriteFile(filepath.Join(m.home, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600)
	}
	return errors.Join(err, write("private.key", "PRIVATE KEY", key), write("public.crt", "CERTIFICATE", lender.Certificate().Raw))
}

func (m *MinIO) start(program string) error {
	output, err := os.Create(filepath.Join(m.home, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }() // the child has its own
	process := exec.Command(program, "server", "--quiet", "--address", m.address, "--certs-dir", m.home, filepath.Join(m.home, "data"))
	process.Stdout, process.Stderr = output, output
	process.Env = []string{
		"HOME=" + m.home, "MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off",
		"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_KMS_SECRET_KEY=" + KMSKey + ":" + base64.StdEncoding.EncodeToString(make([]byte, 32)),
		"MINIO_CI_CD=on", // or it sets aside gigabytes for buffers
	}
	if err := process.Start(); err != nil {
		return err
	}
	m.process = process
	return nil
}

func (m *MinIO) makeBuckets() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client := s3.NewFromConfig(m.Settings(), func(o *s3.Options) { o.UsePathStyle, o.Retryer = true, aws.NopRetryer{} })
	for { // until it is up
		if _, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(Bucket)}); err == nil {
			break
		} else if ctx.Err() != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	if _, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(LockedBucket), ObjectLockEnabledForBucket: new(true)}); err != nil {
		return err
	}
	_, err := client.PutObjectLockConfiguration(ctx, &s3.PutObjectLockConfigurationInput{
		Bucket: new(LockedBucket),
		ObjectLockConfiguration: &types.ObjectLockConfiguration{
			ObjectLockEnabled: types.ObjectLockEnabledEnabled,
			Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))}},
		},
	})
	return err
}

// Settings are those of a client that goes straight to MinIO.
func (m *MinIO) Settings() aws.Config {
	return aws.Config{
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
		HTTPClient:  m.client, BaseEndpoint: new("https://" + m.address), Region: "us-east-1",
	}
}

// Proxy returns a server, without TLS, that passes requests on as they were signed.
func (m *MinIO) Proxy() *Server {
	s := &Server{}
	s.serve(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "https", m.address },
		Transport: m.client.Transport,
		ErrorLog:  log.New(io.Discard, "", 0), // tests kill clients
	})
	return s
}

// Close ends the server and removes its data.
func (m *MinIO) Close() {
	if m.process != nil {
		_ = m.process.Process.Kill()
		_ = m.process.Wait()
	}
	_ = os.RemoveAll(m.home)
}
