package store

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// ErrScheme marks a location that no Store serves.
var ErrScheme = errors.New("unsupported location")

var schemePrefix = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)

// At returns the Store at a location: a path or a URL.
func At(location string) (Store, error) {
	location, err := Resolve(location, "")
	if err != nil {
		return nil, err
	}
	switch scheme := schemeOf(location); scheme {
	case "":
		return NewLocal(location), nil
	case "s3":
		service, err := s3FromEnvironment()
		if err != nil {
			return nil, err
		}
		s, err := service.At(location)
		if err != nil {
			return nil, err
		}
		return s, nil
	case "s3+ddb":
		return nil, fmt.Errorf("%w: s3+ddb keeps a table's newest version in DynamoDB, where a commit of ours would go unseen", ErrScheme)
	default:
		return nil, fmt.Errorf("%w: %s:// is neither a local folder nor s3://", ErrScheme, scheme)
	}
}

// Resolve gives a location its one spelling: a local one becomes a clean
// absolute path, taken from base (or the working folder) if it is relative.
// Symbolic links stay, because LanceDB signs the path as it was given.
func Resolve(location, base string) (string, error) {
	switch schemeOf(location) {
	case "":
	case "file":
		u, err := url.Parse(location)
		if err != nil {
			return "", err
		}
		if u.Host != "" && u.Host != "localhost" {
			return "", fmt.Errorf("%s names the host %q: a local URL starts with file:///", location, u.Host)
		}
		location = u.Path
	case "s3":
		bucket, prefix, _ := strings.Cut(location[len("s3://"):], "/")
		_, query, _ := strings.Cut(location, "?")
		// The message must not quote the location, which may hold a secret.
		if strings.ContainsAny(bucket, ":@") || strings.Contains(query, "=") {
			return "", errors.New("an s3:// location takes no keys, port or query; set the AWS_ variables instead")
		}
		return "s3://" + strings.TrimRight(bucket+"/"+prefix, "/"), nil
	default:
		return strings.TrimRight(location, "/"), nil
	}
	if location == "" {
		return "", errors.New("the path is empty")
	}
	if location == "~" || strings.HasPrefix(location, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		location = home + location[1:]
	}
	if !filepath.IsAbs(location) {
		location = filepath.Join(base, location)
	}
	if filepath.IsAbs(location) {
		return filepath.Clean(location), nil
	}
	// LanceDB asks the kernel too. os.Getwd prefers $PWD, which may hold links.
	working, err := syscall.Getwd()
	return filepath.Join(working, location), err
}

// IsLocal reports whether a resolved location is a path on this machine.
func IsLocal(location string) bool { return schemeOf(location) == "" }

func schemeOf(location string) string {
	if m := schemePrefix.FindStringSubmatch(location); m != nil {
		return strings.ToLower(m[1])
	}
	return ""
}

// SignedURL spells a resolved location as LanceDB's signatures do.
func SignedURL(location string) string {
	if IsLocal(location) {
		return FileURL(location)
	}
	return escape(location, "\"#<>?`{}")
}

// FileURL spells an absolute path as Rust's url crate does, byte for byte,
// since LanceDB hashes that text. Go's net/url escapes a different set.
func FileURL(path string) string {
	return "file://" + escape(strings.TrimRight(filepath.ToSlash(path), "/"), "\"#%<>?\\`{}")
}

func escape(text, special string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c >= 0x7f || strings.IndexByte(special, c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
