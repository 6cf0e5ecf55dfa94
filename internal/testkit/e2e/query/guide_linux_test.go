package query_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/testkit/perftest"
	"leaktrace/internal/testkit/testenv"
)

// startBucket serves the bucket "leaks" on loopback, and gives leaktrace, rclone and DuckDB its address and keys.
func startBucket(t *testing.T) {
	const key, secret = "test-key", "test-secret"
	dir, tools := t.TempDir(), t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "leaks"), 0o700))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address := free.Addr().String()
	check(t, free.Close())
	// This server quotes an ETag in one answer and not in another, which DuckDB takes for a changed file.
	const noETags = "--etag-hash="
	server := exec.CommandContext(t.Context(), testenv.Tool(t, "rclone"), "serve", "s3", dir, "--addr", address, "--auth-key", key+","+secret, noETags)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	// conda-forge builds DuckDB's extension for S3 itself, so that has no signature.
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' -unsigned \"$@\"\n", testenv.Tool(t, "duckdb"))
	check(t, os.WriteFile(filepath.Join(tools, "duckdb"), []byte(script), 0o700))
	for name, value := range map[string]string{
		"HOME": t.TempDir(), "PATH": tools + ":" + os.Getenv("PATH"), "LC_ALL": "C.UTF-8", "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost",
		"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_REGION": "local", "AWS_ENDPOINT_URL": "http://" + address, "AWS_EC2_METADATA_DISABLED": "true",
		"RCLONE_CONFIG_S3_TYPE": "s3", "RCLONE_CONFIG_S3_PROVIDER": "Rclone", "RCLONE_CONFIG_S3_ENV_AUTH": "true", "RCLONE_CONFIG_S3_ENDPOINT": "http://" + address,
	} {
		t.Setenv(name, value)
	}
	succeed(t, "duckdb", "-c", fmt.Sprintf("SET autoinstall_known_extensions = false; LOAD httpfs; "+
		"CREATE PERSISTENT SECRET (TYPE s3, KEY_ID '%s', SECRET '%s', ENDPOINT '%s', URL_STYLE 'path', USE_SSL false)", key, secret, address))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if connection, err := net.Dial("tcp", address); err == nil {
			check(t, connection.Close())
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")

// runSection runs the commands under one heading of the guide, in the current folder, and returns what they printed.
func runSection(t *testing.T, heading string, env ...string) string {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "analysts-guide.md"))
	check(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		script.WriteString(block[1])
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-eux", "-c", script.String())
	cmd.Env = append(os.Environ(), env...)
	result := testenv.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%s: status %d\n%s\n%s", heading, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func expectRows(t *testing.T, printed string, rows ...string) {
	t.Helper()
	cells := strings.Join(strings.Fields(strings.ReplaceAll(printed, "│", " ")), " ")
	for _, row := range rows {
		if !regexp.MustCompile(row).MatchString(cells) {
			t.Errorf("nothing matches %q in:\n%s", row, printed)
		}
	}
}

func TestTheGuideRunsAsWritten(t *testing.T) {
	perftest.NeedRights(t)
	testenv.Tool(t, "spark-sql")
	startBucket(t)
	withLeaktrace := "PATH=" + filepath.Dir(leaktrace) + ":" + os.Getenv("PATH")
	t.Chdir(t.TempDir())
	check(t, os.CopyFS("examples", os.DirFS(filepath.Join(testenv.Root(), "examples"))))
	runSection(t, "Record and upload", withLeaktrace)

	analyst := filepath.Join(t.TempDir(), "Zoë at work")
	check(t, os.Mkdir(analyst, 0o700))
	t.Chdir(analyst)
	const ranking, versions = `probe!is_healthy 19 1 2 200`, `probe!is_healthy 1\.4\.0 1\.5\.0`
	expectRows(t, runSection(t, "Query with DuckDB"), ranking, versions, `probe!is_healthy [1-9]\d+ `, `probe \d+ probe!is_healthy \d+ \d+ true`, `probe!is_healthy 1 100`, `tcp 127\.0\.0\.1:\d+ \w+ \d+`)
	// Spark would otherwise serve a status page.
	check(t, os.WriteFile("spark-defaults.conf", []byte("spark.ui.enabled false\nspark.sql.shuffle.partitions 1\nspark.driver.extraJavaOptions -XX:TieredStopAtLevel=1\n"), 0o600))
	expectRows(t, runSection(t, "Query with Spark", "SPARK_CONF_DIR="+analyst), ranking, versions)
	expectRows(t, runSection(t, "Query with leaktrace", withLeaktrace), `probe!is_healthy handle Socket 1 1 100`)
}
