package upload

import (
	"context"
	"crypto/md5"
	"io"
	"path"
	"time"

	"gocloud.dev/blob"
)

const (
	// blockBytes is the least that S3 takes as one piece of an object.
	blockBytes = 5 << 20
	// The SDKs read up to readAheadBytes before they send any, so a slow link looks silent for that long.
	readAheadBytes        = 16 << 20
	slowestBytesPerSecond = 16 << 10
	checksumKey           = "sha256"
)

// put stores content under name, unless the store has it already.
func (s *store) put(ctx context.Context, name string, content *io.SectionReader) (sum checksum, sent bool, err error) {
	fromStart := func() io.Reader { return io.NewSectionReader(content, 0, content.Size()) }
	transportSum := md5.New()
	if sum, err = copyAndSum(transportSum, watchedReader{ctx, fromStart(), func() {}}); err != nil {
		return sum, false, err
	}
	options := blob.WriterOptions{
		ContentType: "application/octet-stream", BufferSize: blockBytes, MaxConcurrency: 1,
		// With ContentMD5, a write that was cut short is dropped instead of stored.
		ContentMD5: transportSum.Sum(nil), Metadata: map[string]string{checksumKey: sum.SHA256},
	}
	if path.Ext(name) == ".json" {
		options.ContentType = "application/json"
	}
	if held, err := s.holds(ctx, name, sum); held || err != nil {
		return sum, false, err
	}
	patience := silence + time.Duration(min(sum.Size, readAheadBytes)/slowestBytesPerSecond)*time.Second
	err = s.retry(ctx, name, patience, func(ctx context.Context, alive func()) error {
		return s.bucket.Upload(ctx, s.key(name), watchedReader{ctx, fromStart(), alive}, &options)
	})
	return sum, err == nil, err
}

// holds is false where it cannot tell, as with credentials that may only write.
func (s *store) holds(ctx context.Context, name string, want checksum) (bool, error) {
	var have checksum
	err := s.retry(ctx, name, silence, func(ctx context.Context, _ func()) error {
		attributes, err := s.bucket.Attributes(ctx, s.key(name))
		if err == nil {
			have = checksum{attributes.Size, attributes.Metadata[checksumKey]}
		}
		return err
	})
	if err == nil && have.Size == want.Size && have.SHA256 == "" {
		// A folder keeps no metadata.
		err = s.read(ctx, name, func(r io.Reader) (err error) {
			have, err = copyAndSum(io.Discard, r)
			return err
		})
	}
	if isAbsent(err) || isDenied(err) {
		return false, nil
	}
	return have == want, err
}
