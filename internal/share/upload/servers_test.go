package upload

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"leaktrace/internal/testkit/testenv"
)

// server is a real store on loopback, which keeps its data when it is killed and started again.
type server struct {
	t       *testing.T
	command []string
	env     []string
	dir     string
	ready   func() bool
	cmd     *exec.Cmd
}

func (s *server) start() {
	log := must(os.Create(filepath.Join(s.dir, "log")))
	defer log.Close()
	s.cmd = exec.Command(s.command[0], s.command[1:]...)
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = s.dir, append(os.Environ(), s.env...), log, log
	check(s.cmd.Start())
	s.t.Cleanup(s.kill)
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%s", must(os.ReadFile(log.Name())))
		}
	}()
	waitFor(s.t, s.command[0], s.ready)
}

func (s *server) kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

func freePorts(n int) (ports []int) {
	for range n {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// startSeaweed returns the URL of a folder in a new bucket.
func startSeaweed(t *testing.T) (*server, string) {
	s := &server{t: t, dir: t.TempDir()}
	write(filepath.Join(s.dir, "s3.json"), fmt.Sprintf(
		`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`,
		accessKey, secretKey))
	s.command = []string{
		testenv.Tool(t, "weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=256", "-master.electionTimeout=1s", "-volume.max=100", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.ip.bind=127.0.0.1", "-s3.localSocket=s3.sock", "-s3.config=s3.json", "-s3.port.iceberg=0",
	}
	ports := freePorts(8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		s.command = append(s.command, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
	}
	url := fmt.Sprintf("s3://traces/team a?endpoint=http://127.0.0.1:%d", ports[0])
	bucket := must(openS3(t.Context(), must(Parse(url)).url))
	s.ready = func() bool {
		if created, err := bucket.do(t.Context(), http.MethodPut, "", nil, http.Header{}, object{}); err == nil {
			_ = created.Body.Close()
		}
		o := must(prepare(t.Context(), "", io.NewSectionReader(strings.NewReader("ready"), 0, 5)))
		o.content = strings.NewReader("ready")
		return bucket.put(t.Context(), "ready", o.object) == nil
	}
	s.start()
	return s, url
}

func TestS3(t *testing.T) {
	s, url := startSeaweed(t)
	t.Run("round trip", func(t *testing.T) { roundTrip(t, url, true) })
	t.Run("wrong key", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "SECRET-and-wrong")
		wantRefusal(t, url, "403 SignatureDoesNotMatch")
	})
	t.Run("killed", func(t *testing.T) { killMidUpload(t, s, url) })
}

// killMidUpload kills the server with files in flight, and resumes once it is back.
func killMidUpload(t *testing.T, s *server, url string) {
	r, at := newTrace(t), must(Parse(url))
	var kill sync.Once
	cut, err := Upload(t.Context(), r, at, Options{Progress: func(done, total int64) {
		if done > total/2 {
			kill.Do(s.kill)
		}
	}})
	if err == nil || cut.Whole || cut.Files == 0 {
		t.Fatalf("with the server killed, the upload gave %+v, %v", cut, err)
	}
	s.start()
	_, err = fetch(t, at.child(r.Manifest().ID), oddFolder(t))
	wantError(t, err, "has no manifest.json yet")
	if rest := must(Upload(t.Context(), r, at, Options{Retries: 12})); rest.Present < cut.Files || !rest.Whole {
		t.Errorf("after %+v, resuming gave %+v", cut, rest)
	}
	dir := oddFolder(t)
	check(Download(t.Context(), at.child(r.Manifest().ID), dir, Options{Retries: 12}, func(Result) {}))
	wantSameFiles(t, r.Dir(), dir)
}

// wantRefusal expects an upload to fail at once, with a reason and without the credentials.
func wantRefusal(t *testing.T, url, reason string) {
	t.Helper()
	_, err := Upload(t.Context(), newTrace(t), must(Parse(url)), Options{Retries: 3, Warn: func(s string) { t.Errorf("it retried: %s", s) }})
	wantError(t, err, reason)
	if strings.Contains(err.Error(), "SECRET") {
		t.Errorf("the error holds a credential: %v", err)
	}
}

func TestAzure(t *testing.T) {
	key, port := base64.StdEncoding.EncodeToString([]byte(secretKey)), freePorts(1)[0]
	connection := fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=acct;AccountKey=%s;BlobEndpoint=http://127.0.0.1:%d/acct;", key, port)
	client := must(container.NewClientFromConnectionString(connection, "traces", nil))
	s := &server{t: t, dir: t.TempDir(), env: []string{"AZURITE_ACCOUNTS=acct:" + key}, command: []string{
		testenv.Tool(t, "azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", fmt.Sprint(port),
		"--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence", "--silent",
	}}
	s.ready = func() bool {
		_, err := client.Create(t.Context(), nil)
		return err == nil
	}
	s.start()
	sasURL := func(permissions sas.ContainerPermissions, folder string) string {
		return strings.Replace(must(client.GetSASURL(permissions, time.Now().Add(time.Hour), nil)), "?", folder+"?", 1)
	}
	full := sas.ContainerPermissions{Read: true, Write: true, List: true, Delete: true}

	t.Run("connection string", func(t *testing.T) {
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
		roundTrip(t, "azblob://traces/by key", false)
	})
	t.Run("account key", func(t *testing.T) {
		t.Setenv("AZURE_STORAGE_ACCOUNT", "acct")
		t.Setenv("AZURE_STORAGE_KEY", key)
		roundTrip(t, fmt.Sprintf("azblob://traces/key?localemu=true&protocol=http&domain=127.0.0.1:%d", port), false)
	})
	t.Run("SAS", func(t *testing.T) { roundTrip(t, sasURL(full, "/sas"), true) })
	t.Run("SAS that may only write", func(t *testing.T) {
		r, dir := newTrace(t), oddFolder(t)
		must(Upload(t.Context(), r, must(Parse(sasURL(sas.ContainerPermissions{Write: true}, "/drop"))), Options{}))
		must(fetch(t, must(Parse(sasURL(full, "/drop"))), dir))
		wantSameFiles(t, r.Dir(), filepath.Join(dir, r.Manifest().ID))
	})
	t.Run("wrong SAS", func(t *testing.T) {
		wantRefusal(t, strings.Replace(sasURL(full, ""), "sig=", "sig=SECRET", 1), "403")
	})
}
