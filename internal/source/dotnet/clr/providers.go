package clr

// Provider is one of the event providers that a .NET process holds. The zero value is none of them.
type Provider uint8

// The providers.
const (
	RuntimeProvider Provider = iota + 1
	RundownProvider
	FrameworkProvider
	SamplerProvider
)

var providerNames = [...]string{
	RuntimeProvider:   "Microsoft-Windows-DotNETRuntime",
	RundownProvider:   "Microsoft-Windows-DotNETRuntimeRundown",
	FrameworkProvider: "System.Diagnostics.Eventing.FrameworkEventSource",
	SamplerProvider:   "Microsoft-DotNETCore-SampleProfiler",
}

// String is the name by which EventPipe knows the provider.
func (p Provider) String() string { return providerNames[p] }

// ProviderNamed returns the zero Provider for a name that is not one of ours.
func ProviderNamed(name string) Provider {
	for p, known := range providerNames {
		if name == known {
			return Provider(p)
		}
	}
	return 0
}

// Levels of detail. Method names, finalized objects and allocation ticks need LevelVerbose.
const (
	LevelInformational = 4
	LevelVerbose       = 5
)

// Keywords of RuntimeProvider. RundownProvider gives those from KeywordLoader to KeywordILMaps the same meaning.
const (
	// KeywordGC must accompany KeywordGCHandles, which otherwise goes silent at the first collection.
	KeywordGC          = 0x1
	KeywordGCHandles   = 0x2
	KeywordLoader      = 0x8
	KeywordJIT         = 0x10
	KeywordPrecompiled = 0x20
	// KeywordEndEnumeration lists methods and modules as the process exits.
	KeywordEndEnumeration = 0x80
	KeywordThreading      = 0x10000
	KeywordILMaps         = 0x20000
	KeywordTypes          = 0x80000
	KeywordHeapDump       = 0x100000
	// KeywordSurvival reports where objects move, and the generations' ranges.
	KeywordSurvival = 0x400000
	// KeywordCollect forces a full collection whenever sessions change, so it belongs in a momentary session.
	KeywordCollect   = 0x800000
	KeywordTypeNames = 0x1000000
	// KeywordAdaptiveAllocation logs up to about 100 objects of each type a second. It works only if it is on when the runtime starts.
	KeywordAdaptiveAllocation = 0x200000
	// KeywordEveryAllocation is that and a lower rate at once, which the runtime takes for no limit.
	KeywordEveryAllocation = KeywordAdaptiveAllocation | 0x2000000
	// KeywordStackWalk makes the runtime log its own stacks over ETW.
	KeywordStackWalk = 0x40000000
	// KeywordAllocationSampling makes .NET 10 replace allocation ticks, which favour large objects, with random samples.
	KeywordAllocationSampling = 0x80000000000
)

// Keywords that only RundownProvider has.
const (
	KeywordStartRundown = 0x40
	KeywordEndRundown   = 0x100
)

// KeywordTimers is FrameworkProvider's keyword for the arming and firing of timers.
const KeywordTimers = 0x10
