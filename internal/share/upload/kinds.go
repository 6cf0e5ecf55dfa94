package upload

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"leaktrace/internal/safe/private"
	"leaktrace/internal/share/pack"
	"leaktrace/trace"
)

// checkKind refuses a folder of the store that holds the trace redacted where this upload is not, or the reverse.
// Where the store may not be read, it sets up the receipts that do the same file by file.
func (u *uploader) checkKind(ctx context.Context, s *store, m trace.Manifest) error {
	redacted := m.Redacted || u.options.Redactor != nil
	var earlier trace.Manifest
	err := s.readJSON(ctx, manifestName, &earlier)
	failure, failed := errors.AsType[*storeError](err)
	switch {
	case err == nil && earlier.Redacted != redacted:
		kind := map[bool]string{true: "a redacted", false: "an unredacted"}[earlier.Redacted]
		return fmt.Errorf("%s holds %s copy of this trace, which is never overwritten: choose another URL", s.at, kind)
	case err == nil:
		return nil
	case ctx.Err() != nil, failed && !failure.absent && !failure.denied:
		return err
	case failed && failure.denied:
		u.receipts = openReceipts(s.at, redacted)
	}
	if u.options.Redactor == nil || m.Redacted {
		// This upload replaces every file of an unfinished one.
		return nil
	}
	return u.checkNoOriginals(ctx, s)
}

// checkNoOriginals looks for what an interrupted upload without redaction has left.
func (u *uploader) checkNoOriginals(ctx context.Context, s *store) error {
	files, err := pack.Files(u.dir, true)
	if err != nil {
		return err
	}
	for _, file := range files {
		original, err := sumFile(filepath.Join(u.dir, file.Name))
		if err != nil {
			return err
		}
		held, err := s.holds(ctx, file.Name, original)
		if err != nil {
			return err
		}
		if held && !u.survivesRedaction(file, original) {
			return fmt.Errorf("%s holds part of an unredacted copy of this trace, such as %s: delete that folder, or choose another URL", s.at, file.Name)
		}
	}
	return nil
}

// survivesRedaction is true for a part that has no text to hide.
func (u *uploader) survivesRedaction(f pack.File, original checksum) bool {
	file, err := os.Open(filepath.Join(u.dir, f.Name))
	if err != nil {
		return false
	}
	defer file.Close()
	hash := sha256.New()
	return u.options.Redactor.Part(hash, path.Dir(f.Name), file, original.Size) == nil && hex.EncodeToString(hash.Sum(nil)) == original.SHA256
}

// receipts is a local folder that notes what this user has sent, of one kind, to one place that may not be read.
// Only such files are ever replaced there. Without the folder nothing is, so its errors can be ignored.
type receipts struct{ dir string }

func openReceipts(at Location, redacted bool) *receipts {
	cache, err := private.CacheDir()
	if err != nil {
		cache = filepath.Join(os.TempDir(), fmt.Sprint("leaktrace-cache-", os.Getuid()))
	}
	r := &receipts{filepath.Join(cache, "sent", hashName(fmt.Sprint(at, redacted)))}
	_ = os.MkdirAll(r.dir, 0o700)
	return r
}

func hashName(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:32] }

// write sends o without replacing a file that someone else, or the other kind of upload, put there.
func (r *receipts) write(ctx context.Context, s *store, o outgoing) (sent bool, err error) {
	receipt := filepath.Join(r.dir, hashName(o.name))
	earlier, err := os.ReadFile(receipt)
	ours := err == nil
	o.onlyIfAbsent = !ours || string(earlier) == o.SHA256
	if !ours {
		// The receipt comes first, since the store may take a file and its answer never arrive.
		_ = os.WriteFile(receipt, []byte(o.SHA256), 0o600)
	}
	err = s.write(ctx, o)
	failure, failed := errors.AsType[*storeError](err)
	if failed && failure.status == http.StatusNotImplemented && o.onlyIfAbsent {
		s.warn("%s cannot protect a file from being overwritten, so upload redacted and unredacted copies to different URLs", o.name)
		o.onlyIfAbsent = false
		failed, err = false, s.write(ctx, o)
	}
	switch {
	case err == nil:
		_ = os.WriteFile(receipt, []byte(o.SHA256), 0o600)
	case failed && failure.taken && ours && o.onlyIfAbsent:
		return false, nil
	case failed && failure.taken && ours:
		err = fmt.Errorf("%s has changed since it was sent, and these credentials may not replace it: choose another URL", s.at.child(o.name))
	case failed && failure.taken:
		_ = os.Remove(receipt)
		err = fmt.Errorf("%s already holds a copy of this trace, and these credentials cannot read whether it is redacted, "+
			"so it is never overwritten: use credentials that may read, or choose another URL", s.at)
	case failed && failure.denied && !ours:
		_ = os.Remove(receipt)
	}
	return err == nil, err
}
