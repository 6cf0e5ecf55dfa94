package agent

import "regexp"

var signature = regexp.MustCompile(`(?i)([?&]sig=)[^&\s"']+`)

// withoutSignatures blanks SAS signatures. A recording sees its own command line, upload URL and all.
func withoutSignatures(commandLine string) string {
	return signature.ReplaceAllString(commandLine, "${1}...")
}
