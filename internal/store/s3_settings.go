package store

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const partSizeVariable = "LANCE_INITIAL_UPLOAD_SIZE"

// lanceSettings come from the variables that Lance reads and the AWS SDK does not.
// With the same environment, our objects must go where Lance's do, in the same form.
type lanceSettings struct {
	endpoint                string
	allowHTTP, virtualHosts bool
	// expressVariable is the one, if any, that says that all buckets are directory buckets.
	expressVariable string

	requesterPays, skipSignature, unsignedPayload bool

	partBytes   int
	checksum    types.ChecksumAlgorithm
	contentType *string
	// writeRefusal is set if tables can only be read.
	writeRefusal error

	encryption types.ServerSideEncryption
	kmsKey     *string
	bucketKey  *bool
	// customerKey and its digest are in base64.
	customerKey, customerKeyDigest string
}

// variables reads the environment, and keeps the first error. No error quotes a
// value, since it may be a secret.
type variables struct {
	getenv func(string) string
	err    error
}

// get also tries the other spellings that Lance takes: in lower case, and without AWS_.
func (v *variables) get(name string) (spelling, value string) {
	return v.first(name, strings.TrimPrefix(name, "AWS_"))
}

// first finds the first of the names that is set, in upper or lower case.
func (v *variables) first(names ...string) (spelling, value string) {
	for _, name := range names {
		for _, spelling := range []string{name, strings.ToLower(name)} {
			if value := v.getenv(spelling); value != "" {
				return spelling, value
			}
		}
	}
	return names[0], ""
}

func (v *variables) refuse(name, why string) {
	v.err = cmp.Or(v.err, fmt.Errorf("%w: %s %s", ErrScheme, name, why))
}

func (v *variables) text(name string) *string {
	_, value := v.get(name)
	return optional(value)
}

func (v *variables) flag(name string) bool {
	name, value := v.get(name)
	if !isTrue(value) && !isFalse(value) {
		v.refuse(name, "must be true or false")
	}
	return isTrue(value)
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "true", "on", "yes", "y"}, strings.ToLower(value))
}

func isFalse(value string) bool {
	return slices.Contains([]string{"", "0", "false", "off", "no", "n"}, strings.ToLower(value))
}

func readLanceSettings(getenv func(string) string) (lanceSettings, error) {
	var l lanceSettings
	v := &variables{getenv: getenv}
	l.readConnection(v)
	l.readWriting(v)
	l.readEncryption(v)
	return l, v.err
}

func (l *lanceSettings) readConnection(v *variables) {
	_, l.endpoint = v.first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
	// A name this common may be meant for another program, so no signed request goes there.
	if name, value := v.first("ENDPOINT_URL", "ENDPOINT"); value != "" && l.endpoint == "" {
		v.refuse(name, "is the store's URL to Lance; set AWS_ENDPOINT to the store's URL, or unset it")
	}
	l.allowHTTP, l.virtualHosts = v.flag("AWS_ALLOW_HTTP"), v.flag("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")
	l.skipSignature, l.unsignedPayload = v.flag("AWS_SKIP_SIGNATURE"), v.flag("AWS_UNSIGNED_PAYLOAD")
	if v.flag("AWS_S3_EXPRESS") {
		l.expressVariable, _ = v.get("AWS_S3_EXPRESS")
	}
	_, payer := v.get("AWS_REQUEST_PAYER")
	l.requesterPays = strings.EqualFold(payer, "requester") || v.flag("AWS_REQUEST_PAYER")

	// Go and the SDK have their own variables for these. Lance's may stay set beside them.
	for _, pair := range [][2]string{
		{"AWS_PROXY_URL", "HTTPS_PROXY"},
		{"AWS_PROXY_EXCLUDES", "NO_PROXY"},
		{"AWS_PROXY_CA_CERTIFICATE", "AWS_CA_BUNDLE"},
		{"AWS_ALLOW_INVALID_CERTIFICATES", "AWS_CA_BUNDLE"},
		{"AWS_DISABLE_SYSTEM_CERTIFICATES", "AWS_CA_BUNDLE"},
	} {
		name, value := v.get(pair[0])
		if _, instead := v.first(pair[1]); !isFalse(value) && instead == "" {
			v.refuse(name, "is not supported; set "+pair[1]+" in its place or beside it")
		}
	}
}

func (l *lanceSettings) readWriting(v *variables) {
	size, err := strconv.Atoi(cmp.Or(v.getenv(partSizeVariable), "0"))
	if err != nil {
		v.refuse(partSizeVariable, "must be a number of bytes")
	}
	l.partBytes = min(max(size, leastPartBytes), math.MaxInt32)
	l.contentType = v.text("AWS_DEFAULT_CONTENT_TYPE")

	name, value := v.get("AWS_CHECKSUM_ALGORITHM")
	l.checksum = types.ChecksumAlgorithm(strings.ToUpper(value))
	if value != "" && l.checksum != types.ChecksumAlgorithmSha256 && l.checksum != types.ChecksumAlgorithmCrc64nvme {
		v.refuse(name, "must be sha256 or crc64nvme")
	}
	if name, value := v.get("AWS_CONDITIONAL_PUT"); value != "" && strings.TrimSpace(value) != "etag" {
		l.writeRefusal = fmt.Errorf("%w: %s is not etag, so other writers may commit without If-None-Match and replace a commit of ours", ErrScheme, name)
	}
}

// readEncryption, like Lance, ignores the settings of the kinds that were not chosen.
func (l *lanceSettings) readEncryption(v *variables) {
	switch name, kind := v.get("AWS_SERVER_SIDE_ENCRYPTION"); kind {
	case "":
	case "AES256", "aws:kms", "aws:kms:dsse":
		l.encryption, l.kmsKey = types.ServerSideEncryption(kind), v.text("AWS_SSE_KMS_KEY_ID")
		if v.text("AWS_SSE_BUCKET_KEY_ENABLED") != nil { // else the bucket decides
			l.bucketKey = new(v.flag("AWS_SSE_BUCKET_KEY_ENABLED"))
		}
	case "sse-c":
		name, text := v.get("AWS_SSE_CUSTOMER_KEY_BASE64")
		key, err := base64.StdEncoding.DecodeString(text)
		if err != nil || len(key) != 32 {
			v.refuse(name, "must be a key of 32 bytes in base64, for sse-c")
		}
		digest := md5.Sum(key)
		// Encoded again, as the decoder passes over line ends that a header cannot hold.
		l.customerKey, l.customerKeyDigest = base64.StdEncoding.EncodeToString(key), base64.StdEncoding.EncodeToString(digest[:])
	default:
		v.refuse(name, "must be AES256, aws:kms, aws:kms:dsse or sse-c")
	}
}

// withCustomerKey belongs in each call that reads or writes an object: under SSE-C,
// the store does not keep the key.
func (l *lanceSettings) withCustomerKey(o *s3.Options) {
	const header = "X-Amz-Server-Side-Encryption-Customer-"
	if l.customerKey != "" {
		o.APIOptions = append(o.APIOptions,
			smithyhttp.SetHeaderValue(header+"Algorithm", "AES256"),
			smithyhttp.SetHeaderValue(header+"Key", l.customerKey),
			smithyhttp.SetHeaderValue(header+"Key-Md5", l.customerKeyDigest))
	}
}

// checkEndpoint does not quote a malformed endpoint, which may hold a password.
func checkEndpoint(endpoint string, allowHTTP bool) error {
	u, err := url.Parse(endpoint)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || strings.Contains(endpoint, "@"):
		return fmt.Errorf("%w: the S3 endpoint must look like https://host:port, with no password or query", ErrScheme)
	case u.Scheme == "http" && !allowHTTP:
		return fmt.Errorf("%w: the S3 endpoint %s is not encrypted; set AWS_ALLOW_HTTP=true to use it", ErrScheme, endpoint)
	}
	return nil
}
