package computed

import (
	"bytes"
	"crypto/sha256"
	"iter"
	"strings"
)

// SignaturesDir holds the files of a table's signature sets.
const SignaturesDir = "_computed"

const digestDigits = 2 * sha256.Size

// SignaturePath returns the name of the signature file with this digest.
func SignaturePath(digest string) string { return SignaturesDir + "/" + digest + ".sig" }

// SignatureDigest is the inverse of SignaturePath.
func SignatureDigest(path string) (digest string, ok bool) {
	digest = strings.TrimSuffix(strings.TrimPrefix(path, SignaturesDir+"/"), ".sig")
	return digest, path == SignaturePath(digest) && len(digest) == digestDigits && strings.Trim(digest, "0123456789abcdef") == ""
}

// SignatureDigestsIn yields the digests of the signature files that an encoded manifest names. It
// decodes nothing, so it also finds those in fields that we do not know, and may yield other text.
func SignatureDigestsIn(manifest []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := manifest; ; {
			if _, rest, _ = bytes.Cut(rest, []byte(sidecarPrefix)); len(rest) < digestDigits || !yield(string(rest[:digestDigits])) {
				return
			}
		}
	}
}
