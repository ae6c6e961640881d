package s3test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"
)

var listedFile = regexp.MustCompile(`(?s)<Contents>.*?</Contents>`)

// withDirectoryBucket gives DirectoryBucket what sets S3 Express apart: sessions,
// no MD5, and listings that are out of order, here within each page.
func withDirectoryBucket(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case !strings.HasPrefix(r.URL.Path, "/"+DirectoryBucket):
			next.ServeHTTP(w, r)
		case query.Has("session"):
			fmt.Fprintf(w, "<CreateSessionResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>"+
				"<SessionToken>%s</SessionToken><Expiration>%s</Expiration></Credentials></CreateSessionResult>",
				AccessKey, SecretKey, Token, time.Now().UTC().Add(5*time.Minute).Format(time.RFC3339))
		case r.Method == http.MethodPut && r.Header.Get("Content-Md5") != "":
			Refuse(w, r, http.StatusNotImplemented, "NotImplemented", "directory buckets have no MD5")
		case query.Has("list-type"):
			reply := httptest.NewRecorder()
			next.ServeHTTP(reply, r)
			files, at := listedFile.FindAllString(reply.Body.String(), -1), 0
			w.WriteHeader(reply.Code)
			// The page starts in its middle.
			fmt.Fprint(w, listedFile.ReplaceAllStringFunc(reply.Body.String(), func(string) string {
				at++
				return files[(at+len(files)/2)%len(files)]
			}))
		default:
			next.ServeHTTP(w, r)
		}
	})
}
