package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/trend"
)

// health is what the metrics say of watch itself, and its last readings.
type health struct {
	recordings, failures atomic.Int64
	lastPoll             atomic.Pointer[[]sample]
}

var (
	processesMetric    = metric{"leaktrace_processes", "gauge", "Running processes with a watched name."}
	countMetric        = metric{"leaktrace_count", "gauge", "The system's count for a process. Memory is in bytes."}
	growingMetric      = metric{"leaktrace_growing", "gauge", "1 if the count keeps growing."}
	growthMetric       = metric{"leaktrace_growth_per_second", "gauge", "How fast the count rises."}
	limitMetric        = metric{"leaktrace_limit", "gauge", "The limit of a growing count."}
	timeLeftMetric     = metric{"leaktrace_seconds_to_limit", "gauge", "The time until a growing count reaches its limit."}
	findingMetric      = metric{"leaktrace_finding_outstanding", "gauge", "How many a finding of the name's latest recording left open."}
	findingRateMetric  = metric{"leaktrace_finding_per_hour", "gauge", "How fast they piled up."}
	lastPollMetric     = metric{"leaktrace_last_poll_timestamp_seconds", "gauge", "When the counters were last read."}
	recordingMetric    = metric{"leaktrace_recording", "gauge", "1 while a recording runs."}
	recordingsMetric   = metric{"leaktrace_recordings_total", "counter", "Recordings begun."}
	failuresMetric     = metric{"leaktrace_failures_total", "counter", "Recordings, reports, uploads and notifications that failed. The log says why."}
	uploadsWaitMetric  = metric{"leaktrace_uploads_waiting", "gauge", "Finished traces that are not uploaded yet."}
	notifiesWaitMetric = metric{"leaktrace_notifications_waiting", "gauge", "Findings that are not posted yet."}
)

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// notePoll judges the readings at once, since only the poller may touch their series.
func (w *watcher) notePoll(running []*trend.Process, recording bool) {
	if w.Metrics == nil {
		return
	}
	samples := []sample{lastPollMetric.of(float64(time.Now().Unix())), recordingMetric.of(one(recording))}
	instances := map[string]float64{}
	for _, p := range running {
		name := w.seen[p.Instance].name
		instances[name]++
		for _, c := range counters.All {
			if p.Counts[c] != counters.Unknown {
				samples = append(samples, countSamples(p, name, c)...)
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(w.Names))) {
		samples = append(samples, processesMetric.of(instances[name], "name", name))
	}
	w.health.lastPoll.Store(&samples)
}

func countSamples(p *trend.Process, name string, c counters.Counter) []sample {
	labels := []string{"name", name, "pid", fmt.Sprint(p.PID), "counter", c.String()}
	f := p.Forecast(c)
	samples := []sample{countMetric.of(float64(p.Counts[c]), labels...), growingMetric.of(one(f.Trend == trend.Growing), labels...)}
	if f.Trend > trend.Steady {
		samples = append(samples, growthMetric.of(f.PerSecond(), labels...))
	}
	if f.Limit > 0 {
		samples = append(samples, limitMetric.of(float64(f.Limit), labels...), timeLeftMetric.of(f.Left, labels...))
	}
	return samples
}

func (w *watcher) samples() (samples []sample) {
	if polled := w.health.lastPoll.Load(); polled != nil {
		samples = slices.Clone(*polled)
	}
	var uploads, notifications float64
	measured := map[string]bool{}
	for _, c := range slices.Backward(w.ledger.all()) {
		uploads += one(c.Reported && c.Unsent && w.Upload != nil)
		notifications += float64(c.Untold)
		if !c.Reported || measured[c.Name] {
			continue
		}
		measured[c.Name] = true
		for _, a := range c.Alerts {
			labels := []string{"name", c.Name, "pid", fmt.Sprint(a.PID), "id", a.ID, "verdict", string(a.Verdict), "type", a.Type, "site", a.Site}
			samples = append(samples, findingMetric.of(float64(a.Outstanding), labels...), findingRateMetric.of(a.PerHour, labels...))
		}
	}
	return append(samples, recordingsMetric.of(float64(w.health.recordings.Load())), failuresMetric.of(float64(w.health.failures.Load())),
		uploadsWaitMetric.of(uploads), notifiesWaitMetric.of(notifications))
}

func (w *watcher) serveMetrics(ctx context.Context) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(response http.ResponseWriter, _ *http.Request) {
		response.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		writeSamples(response, w.samples())
	})
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	w.Log.Info("serving metrics", "address", "http://"+w.Metrics.Addr().String()+"/metrics")
	if err := server.Serve(w.Metrics); !errors.Is(err, http.ErrServerClosed) {
		w.failed("the metrics are no longer served", err)
	}
}
