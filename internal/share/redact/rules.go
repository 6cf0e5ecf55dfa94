package redact

import (
	"leaktrace/internal/finding"
	"leaktrace/trace"
)

var (
	keep       rule
	hash       rule = (*Redactor).hash
	message    rule = (*Redactor).message
	objectName rule = (*Redactor).objectName
	codePath   rule = (*Redactor).codePath
	function   rule = (*Redactor).function
)

// rules holds the decision on every text column but trace_id. A column that is not here is never sent.
var rules = map[string]map[string]rule{
	"handle_events":    {"op": keep, "resource": keep, "type": keep, "closed_by": keep},
	"object_names":     {"name": objectName},
	"stack_counts":     {"resource": keep, "type": keep, "attribution": keep, "target_type": keep},
	"unclosed":         {"resource": keep, "type": keep, "attribution": keep, "target_type": keep, "name": objectName},
	"quota_counts":     {"resource": keep},
	"type_counts":      {"type": keep},
	"processes":        {"op": keep, "name": keep, "command_line": hash, "runtime": keep},
	"threads":          {"op": keep, "name": hash, "role": keep},
	"marks":            {"name": hash},
	"losses":           {"cause": keep, "detail": message},
	"process_sights":   {"resource": keep, "method": keep, "stacks": keep, "types": keep, "reason": message},
	"modules":          {"op": keep, "name": keep, "path": codePath, "pdb_name": codePath, "pdb_guid": keep, "build_id": keep, "version": keep},
	"methods":          {"op": keep, "type_name": keep, "name": keep},
	"gcs":              {"reason": keep},
	"managed_types":    {"name": keep},
	"allocations":      {"type": keep},
	"finalizations":    {"type": keep},
	"finalizer_stalls": {"type": keep},
	"heap_roots":       {"kind": keep, "name": keep},
	"managed_fields":   {"holder": keep, "target_type": keep, "declaring_type": keep, "field": keep},
	"method_calls":     {"method": keep, "callee": keep, "field": keep, "disposable": keep},
	"stacks":           {"module": keep, "function": function, "file": codePath},
	"symbols":          {"module_key": keep, "callee": function, "function": function, "file": codePath, "file_checksum": keep},
	"findings": {
		"id": keep, "verdict": keep, "reason": keep, "resource": keep, "type": keep, "process": keep, "host": hash,
		"site": function, "file": codePath, "evidence": function, "root_path": keep, "event_type": keep, "module_version": keep,
		// Only a store's summary has these.
		"labels": keep, "part": keep,
	},
}

// plainSettings are the options whose values are numbers, fixed words or the names of code.
var plainSettings = map[string]bool{
	"all": true, "allocations": true, "buffer-size": true, "duration": true, "keep": true, "library": true, "max-size": true,
	"own": true, "pid": true, "snapshot": true, "snapshot-every": true, "snapshots-unasked": true, "types": true,
}

// Manifest returns the redacted form of m. It names each field that it keeps, so a new one is left out.
func (r *Redactor) Manifest(m trace.Manifest) trace.Manifest {
	out := trace.Manifest{
		FormatVersion: m.FormatVersion, ID: m.ID, Source: m.Source, OS: m.OS, Start: m.Start, DurationNanos: m.DurationNanos,
		HandleTracing: m.HandleTracing, Records: m.Records, LostEvents: m.LostEvents, LostBuffers: m.LostBuffers,
		Complete: m.Complete, Checkpoint: m.Checkpoint, Parts: m.Parts, Labels: m.Labels,
		Redacted: true, Host: r.hash(m.Host), Settings: map[string]string{},
	}
	for _, input := range m.Inputs {
		out.Inputs = append(out.Inputs, r.hash(input))
	}
	for _, warning := range m.Warnings {
		out.Warnings = append(out.Warnings, r.message(warning))
	}
	for name, value := range m.Settings {
		if !plainSettings[name] {
			value = r.hash(value)
		}
		out.Settings[name] = value
	}
	return out
}

// Host is the hash that a redacted trace has for a machine's name.
func (r *Redactor) Host(name string) string { return r.hash(name) }

// Finding returns the redacted form of f. It names each field that it keeps, so a new one is left out.
func (r *Redactor) Finding(f finding.Finding) finding.Finding {
	out := finding.Finding{
		ID: f.ID, Verdict: f.Verdict, Resource: f.Resource, Type: f.Type, Thing: f.Thing, TargetType: f.TargetType, Field: f.Field,
		PID: f.PID, Process: f.Process, Site: r.function(f.Site), Caller: r.function(f.Caller), Evidence: r.function(f.Evidence),
		Opened: f.Opened, Outstanding: f.Outstanding, Finalized: f.Finalized, Peak: f.Peak, PerHour: f.PerHour, Limit: f.Limit, SecondsToLimit: f.SecondsToLimit,
	}
	for _, frame := range f.Stack {
		frame.Function, frame.File = r.function(frame.Function), r.codePath(frame.File)
		out.Stack = append(out.Stack, frame)
	}
	return out
}
