package agent

import "regexp"

// secret matches a SAS signature or a webhook's URL, after the text that announces it.
var secret = regexp.MustCompile(`(?i)([?&]sig=)[^&\s"']+|(--notify[= ]+["']?https?://)[^\s"']+`)

// withoutSecrets is needed because a recording sees leaktrace's own command line.
func withoutSecrets(commandLine string) string {
	return secret.ReplaceAllString(commandLine, "${1}${2}...")
}
