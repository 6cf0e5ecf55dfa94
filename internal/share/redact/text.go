// Package redact replaces what identifies a machine, its users and their data with salted hashes.
// The names of code stay, since findings are made of them.
package redact

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// Redactor hashes with one salt, so equal texts stay equal. It is safe for concurrent use.
type Redactor struct{ salt []byte }

// rule gives the text that stands for a value. A nil rule keeps the value.
type rule func(*Redactor, string) string

// hashed keeps a copy that is redacted again from getting new hashes.
var hashed = regexp.MustCompile(`^(` + redactedMessage + `)?~[0-9a-f]{16}\.?$`)

const redactedMessage = "The original trace has a warning, redacted here as "

// hash ignores case, as Windows does in the names of hosts, users and files.
func (r *Redactor) hash(text string) string {
	if text == "" || hashed.MatchString(text) {
		return text
	}
	mac := hmac.New(sha256.New, r.salt)
	mac.Write([]byte(strings.ToLower(text)))
	return "~" + hex.EncodeToString(mac.Sum(nil)[:8])
}

// message stands for a sentence that a report prints, and that may quote any path or any error of the system's.
func (r *Redactor) message(text string) string {
	if hashed.MatchString(text) {
		return text
	}
	return redactedMessage + r.hash(text) + "."
}

var (
	pathElement = regexp.MustCompile(`[^\\/]+`)
	// standardFolder is the same on every machine, and includes all by which package stacks tells system code.
	standardFolder = regexp.MustCompile(`(?i)^([a-z]:|\?\?|SystemRoot|Device|HarddiskVolume\d+|Windows|WINNT|System32|SysWOW64|` +
		`drivers|Microsoft\.NET|assembly|(System)?Temp|Temporary ASP\.NET Files|Program Files( \(x86\))?|Users|` +
		`dotnet|shared|Microsoft\.(NETCore|AspNetCore|WindowsDesktop)\.App|host|fxr)$`)
	// standardObject is the start of an object's name that tells only what kind of thing it is.
	standardObject = regexp.MustCompile(`(?i)^(\\Device\\(Afd(\\Endpoint)?|NamedPipe|Mailslot|Mup|ConDrv|Null|KsecDD|CNG|Nsi|HarddiskVolume\d+)|` +
		`\\REGISTRY\\(MACHINE|USER)|(\\Sessions\\\d+)?\\BaseNamedObjects|\\KnownDlls(32)?|\\RPC Control|(\\\?\?\\)?[a-z]:)(\\|$)`)
	// lambdaPath is how clang names a lambda among a template's arguments.
	lambdaPath = regexp.MustCompile(`(?:lambda|unnamed \w+) at (.+?):\d+:\d+`)
)

// objectName hashes each element apart, so that the files of one folder still show as such.
func (r *Redactor) objectName(name string) string {
	kind := standardObject.FindString(name)
	return kind + pathElement.ReplaceAllStringFunc(name[len(kind):], r.hash)
}

// codePath hashes the folders of a module, PDB or source file, and keeps the file's name.
func (r *Redactor) codePath(path string) string {
	file := strings.LastIndexAny(path, `\/`) + 1
	return pathElement.ReplaceAllStringFunc(path[:file], func(folder string) string {
		if standardFolder.MatchString(folder) {
			return folder
		}
		return r.hash(folder)
	}) + path[file:]
}

// function keeps a function's name, apart from any path that the compiler put in it.
func (r *Redactor) function(name string) string {
	return lambdaPath.ReplaceAllStringFunc(name, func(lambda string) string {
		path := lambdaPath.FindStringSubmatch(lambda)[1]
		return strings.Replace(lambda, " at "+path, " at "+r.codePath(path), 1)
	})
}
