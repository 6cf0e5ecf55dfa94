// Package notify posts findings to a webhook.
package notify

import (
	"fmt"
	"strings"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
)

// Alert is one finding, as it is posted. Its keys are those of a JSON report where both have one.
type Alert struct {
	// Text is all that Slack and Teams show.
	Text           string            `json:"text"`
	Time           time.Time         `json:"time"`
	Host           string            `json:"host"`
	Labels         map[string]string `json:"labels,omitempty"`
	Process        string            `json:"process"`
	PID            int32             `json:"pid"`
	ID             string            `json:"id"`
	Verdict        finding.Verdict   `json:"verdict"`
	Resource       string            `json:"resource"`
	Type           string            `json:"type"`
	Site           string            `json:"site"`
	File           string            `json:"file,omitempty"`
	Line           int               `json:"line,omitempty"`
	Outstanding    int64             `json:"outstanding"`
	PerHour        float64           `json:"per_hour,omitempty"`
	Limit          int64             `json:"limit,omitempty"`
	SecondsToLimit *float64          `json:"seconds_to_limit,omitempty"`
	Evidence       string            `json:"evidence"`
	Advice         string            `json:"advice,omitempty"`
	Place
}

// Place is where a trace is: in a folder on its host, and at URL once it is uploaded.
type Place struct {
	TraceID string `json:"trace_id"`
	Folder  string `json:"trace"`
	URL     string `json:"trace_url,omitempty"`
}

// NewAlert takes a finding and a host that are already redacted, if they are to be.
func NewAlert(f finding.Finding, host string, labels map[string]string, place Place) Alert {
	a := Alert{
		Time: time.Now().UTC(), Host: host, Labels: labels, Process: f.Process, PID: f.PID, ID: f.ID, Verdict: f.Verdict, Resource: f.Resource, Type: f.Type,
		Site: f.Site, Outstanding: f.Outstanding, PerHour: f.PerHour, Limit: f.Limit, SecondsToLimit: f.SecondsToLimit, Evidence: f.Evidence, Advice: f.Advice, Place: place,
	}
	if len(f.Stack) > 0 {
		a.File, a.Line = f.Stack[0].File, f.Stack[0].Line
	}
	where := place.Folder
	if place.URL != "" {
		where = place.URL
	}
	a.Text = fmt.Sprintf("%s on %s: %s\n%s\nThe trace is at %s.", strings.ToUpper(string(f.Verdict)), code(host), code(f.Headline()), code(f.Evidence), code(where))
	return a
}

// Slack finds mentions and links between angle brackets even in code, and Teams would show their escapes as written.
var inert = strings.NewReplacer("`", "'", "<", "‹", ">", "›").Replace

// code keeps text from a trace from acting in a chat.
func code(text string) string { return "`" + inert(plain.Text(text)) + "`" }
