package upload

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"io"
	"path"
	"time"
)

const (
	// The system takes up to bufferedBytes before the store has them, so a slow link looks silent for that long.
	bufferedBytes         = 4 << 20
	slowestBytesPerSecond = 16 << 10
)

// outgoing is content that has been summed, and can be read again for each try.
type outgoing struct {
	object
	name  string
	bytes *io.SectionReader
}

func prepare(ctx context.Context, name string, content *io.SectionReader) (outgoing, error) {
	transportSum := md5.New()
	sum, err := copyAndSum(transportSum, watchedReader{ctx, content, func() {}})
	o := outgoing{object{checksum: sum, contentType: "application/octet-stream", md5: transportSum.Sum(nil)}, name, content}
	if path.Ext(name) == ".json" {
		o.contentType = "application/json"
	}
	return o, err
}

func inMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func (s *store) write(ctx context.Context, o outgoing) error {
	patience := silence + time.Duration(min(o.Size, bufferedBytes)/slowestBytesPerSecond)*time.Second
	mayHaveArrived := false
	err := s.retry(ctx, o.name, patience, func(ctx context.Context, alive func()) error {
		fromStart := io.NewSectionReader(o.bytes, 0, o.Size)
		o.content = struct {
			io.Reader
			io.Seeker
		}{watchedReader{ctx, fromStart, alive}, fromStart}
		err := s.bucket.put(ctx, s.key(o.name), o.object)
		mayHaveArrived = mayHaveArrived || unanswered(err)
		return err
	})
	// What is in the way is then the earlier try.
	if failure, failed := errors.AsType[*storeError](err); failed && failure.taken && o.onlyIfAbsent && mayHaveArrived {
		return nil
	}
	return err
}

func (s *store) stat(ctx context.Context, name string) (sum checksum, err error) {
	err = s.retry(ctx, name, silence, func(ctx context.Context, _ func()) (err error) {
		sum, err = s.bucket.stat(ctx, s.key(name))
		return err
	})
	return sum, err
}

// holds is false where it cannot tell, as with credentials that may only write.
func (s *store) holds(ctx context.Context, name string, want checksum) (bool, error) {
	have, err := s.stat(ctx, name)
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
