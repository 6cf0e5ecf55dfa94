package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"leaktrace/internal/share/fleet"
)

const mostLabels, mostLabelBytes = 64, 256

var labelKey = regexp.MustCompile(`^[A-Za-z_][\w./-]*$`)

// labelsFlag adds --label, whose pairs it puts into the map that it returns.
func labelsFlag(cmd *cobra.Command, usage string) map[string]string {
	labels := map[string]string{}
	cmd.Flags().Func("label", usage+" (repeatable)", func(text string) error {
		key, value, _ := strings.Cut(text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		switch {
		case !labelKey.MatchString(key) || value == "" || !utf8.ValidString(value):
			return errors.New("write KEY=VALUE, as in service=orders, with no space in the key")
		case len(text) > mostLabelBytes || len(labels) == mostLabels:
			return fmt.Errorf("a trace takes at most %d labels of %d bytes each", mostLabels, mostLabelBytes)
		case labels[key] != "" && labels[key] != value:
			return fmt.Errorf("%s is already %q", key, labels[key])
		}
		labels[key] = value
		return nil
	})
	return labels
}

const storeLabelUsage = "store the label `KEY=VALUE` with the trace, such as service=orders or version=1.4.2"

// filterFlags adds --since and --label to a command that reads many traces.
func filterFlags(cmd *cobra.Command) *fleet.Filter {
	filter := &fleet.Filter{Labels: labelsFlag(cmd, "take only the traces with the label `KEY=VALUE`")}
	cmd.Flags().Func("since", "take only the traces that began at `TIME` or later: a date in UTC such as 2026-03-01, or an age such as 7d or 12h",
		func(text string) (err error) {
			filter.Since, err = parseSince(text, time.Now())
			return err
		})
	return filter
}

func parseSince(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.DateTime, time.RFC3339} {
		if since, err := time.Parse(layout, text); err == nil {
			return since, nil
		}
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age > 0 {
		return now.Add(-age), nil
	}
	return time.Time{}, errors.New("give a date such as 2026-03-01, a time such as 2026-03-01T12:00:00Z, or an age such as 7d or 12h")
}
