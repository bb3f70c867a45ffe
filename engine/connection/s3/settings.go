// Package s3 owns buckets in S3 and in the stores that speak its protocol: as a file system, and as a store of archives.
package s3

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"ebb/engine/config"
	"ebb/engine/connection/dial"
	"ebb/engine/connection/filesystem"
)

// atOnce is how many requests one call may have in flight.
const atOnce = 16

// Settings is one bucket, and the key to it.
type Settings struct {
	Name         string
	Host         string // with its port, if that is not the usual one
	UseTLS       bool
	TLS          config.TLS
	Bucket       string
	Region       string
	AccessKey    string
	SecretKey    string
	SessionToken string
	Timeout      time.Duration
}

// Read reads the settings under `s3`.
func Read(name string, v config.Value) Settings {
	b := v.Block("endpoint", "bucket", "region", "accessKey", "secretKey", "sessionToken", "tls", "plaintext", "timeout")
	bucket := b.Get("bucket").Required("media")
	s := Settings{
		Name:         name,
		Bucket:       bucket.Text(),
		Region:       b.Get("region").Doc("Default: the one in the endpoint's name, or us-east-1.").Text(),
		AccessKey:    b.Get("accessKey").Required("{ env: S3_ACCESS_KEY }").Secret(),
		SecretKey:    b.Get("secretKey").Required("{ env: S3_SECRET_KEY }").Secret(),
		SessionToken: b.Get("sessionToken").Doc("For a temporary key.").Secret(),
		Timeout:      dial.ReadTimeout(b),
	}
	if s.Bucket != "" && s3utils.CheckValidBucketName(s.Bucket) != nil {
		bucket.Fail("give the name alone, with no s3:// and no folder", "is not a bucket's name")
	}
	text, files := b.HTTPTargetAt("endpoint")
	if files != nil {
		s.UseTLS, s.TLS = true, *files
	}
	if endpoint, err := url.Parse(text); err == nil {
		if endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" || endpoint.RawQuery != "" {
			b.Get("endpoint").Fail("write it as https://HOST:PORT; the bucket and the key have settings of their own",
				"has more than a host and a port")
		}
		s.Host = endpoint.Host
	}
	return s
}

func (s Settings) String() string { return s.Name }

// Root implements filesystem.Remote.
func (s Settings) Root() string { return "s3:" + s.Host + "/" + s.Bucket }

// Open implements filesystem.Remote.
func (s Settings) Open() (filesystem.Server, error) {
	b, err := s.bucket()
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Try implements connection.Settings. A key that may list only some folders passes: each use tries its own.
func (s Settings) Try(ctx context.Context) error {
	b, err := s.bucket()
	if err == nil {
		err = b.Sync(ctx, ".")
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// buckets has a *bucket for each Settings, so that all of its users share their connections.
var buckets sync.Map

func (s Settings) bucket() (*bucket, error) {
	if known, ok := buckets.Load(s); ok {
		return known.(*bucket), nil
	}
	client, err := s.newClient()
	if err != nil {
		return nil, &filesystem.Error{Connection: s.Name, Text: err.Error(), Outage: true}
	}
	known, _ := buckets.LoadOrStore(s, &bucket{settings: s, client: client})
	return known.(*bucket), nil
}

// newClient uses the key in the settings and no other: it never looks for one in files or at a metadata service.
func (s Settings) newClient() (*minio.Client, error) {
	if s.Bucket == "" {
		return nil, errors.New("it is no longer a bucket under `connections`")
	}
	if s.Host == "" || s.AccessKey == "" || s.SecretKey == "" {
		return nil, errors.New("the environment variable of its endpoint or key is not set")
	}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return dial.TCP(ctx, address, s.Timeout)
		},
		Proxy:               http.ProxyFromEnvironment, // never used for loopback
		MaxIdleConnsPerHost: 2 * atOnce,
		IdleConnTimeout:     s.Timeout / 2,
		DisableCompression:  true, // an object is read as it was stored
	}
	if s.UseTLS {
		// Amazon's buckets have host names of their own, so a name is checked as it is dialled.
		host := (&url.URL{Host: s.Host}).Hostname()
		if net.ParseIP(host) == nil {
			host = ""
		}
		var err error
		if transport.TLSClientConfig, err = s.TLS.Client(host); err != nil {
			return nil, err
		}
	}
	client, err := minio.New(s.Host, &minio.Options{
		Creds:      credentials.NewStaticV4(s.AccessKey, s.SecretKey, s.SessionToken),
		Secure:     s.UseTLS,
		Transport:  ifMatchTransport{transport},
		Region:     cmp.Or(s.Region, s3utils.GetRegionFromURL(url.URL{Host: s.Host}), "us-east-1"),
		MaxRetries: 2,
	})
	if err == nil {
		client.SetS3EnableDualstack(false) // it would use another host than the endpoint
	}
	return client, err
}
