package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"

	"ebb/archive"
	"ebb/engine/connection/filesystem"
)

// explain says why a request failed. It never quotes the server's text or the URL, which can name a file.
func (b *bucket) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err
		}
		failure := filesystem.Unreachable(b.settings.Name, err)
		if errors.Is(err, http.ErrSchemeMismatch) {
			failure.Text = "the server does not speak TLS on this port; correct the port, or start `endpoint` with http://"
		}
		return failure
	}
	fault := func(matches error, format string, args ...any) *filesystem.Error {
		return &filesystem.Error{Connection: b.settings.Name, Text: fmt.Sprintf(format, args...), Err: matches}
	}
	outage := func(matches error, format string, args ...any) error {
		failure := fault(matches, format, args...)
		failure.Outage = true
		return failure
	}
	said := strings.ToLower(answer.Message)
	if strings.Contains(said, "object lock") || strings.Contains(said, "worm protected") {
		return fault(archive.ErrLocked, "Object Lock forbids removing a file")
	}
	if strings.Contains(said, "http request to an https server") {
		return outage(nil, "the server wants TLS on this port; start `endpoint` with https://")
	}
	switch answer.Code {
	case "NoSuchKey", "NoSuchVersion":
		return fault(fs.ErrNotExist, "there is no such file")
	case "PreconditionFailed", "ConditionalRequestConflict":
		return fault(filesystem.ErrChanged, "a file was replaced while Ebb was working on it")
	case "NoSuchBucket":
		return outage(nil, "there is no bucket %q; create it, or mend `bucket`", b.settings.Bucket)
	case "InvalidAccessKeyId":
		return outage(filesystem.ErrLogin, "the server does not know the accessKey")
	case "SignatureDoesNotMatch":
		return outage(filesystem.ErrLogin, "the secretKey is wrong")
	case "ExpiredToken", "InvalidToken", "InvalidTokenId":
		return outage(filesystem.ErrLogin, "the sessionToken is wrong, or has expired")
	case "RequestTimeTooSkewed":
		return outage(nil, "this machine's clock is too far from the server's")
	case "AuthorizationHeaderMalformed", "InvalidRegion", "PermanentRedirect":
		return outage(nil, "the bucket is in another region; set `region` to %q, and use its endpoint", answer.Region)
	case "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded", "InsufficientCapacity":
		return outage(syscall.ENOSPC, "the server's disk or the bucket's quota is full")
	case "AccessDenied":
		return fault(fs.ErrPermission, "access is denied; the key needs s3:%s", action)
	case "InvalidObjectState":
		return fault(nil, "a file is in cold storage; restore it in the bucket first")
	case "NotImplemented":
		return fault(errors.ErrUnsupported, "the server does not offer %s", action)
	}
	failure := fault(nil, "the server answered %s with %d %.60s", action, answer.StatusCode, answer.Code)
	failure.Outage = answer.StatusCode >= http.StatusInternalServerError || answer.StatusCode == http.StatusTooManyRequests
	return failure
}
