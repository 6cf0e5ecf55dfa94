package sarif

// These are the parts of SARIF's objects that leaktrace writes.
type (
	log struct {
		Schema  string `json:"$schema"`
		Version string `json:"version"`
		Runs    []run  `json:"runs"`
	}
	run struct {
		Tool struct {
			Driver driver `json:"driver"`
		} `json:"tool"`
		Invocations []invocation `json:"invocations"`
		Results     []result     `json:"results"`
	}
	driver struct {
		Name  string `json:"name"`
		Rules []rule `json:"rules"`
	}
	rule struct {
		ID          string        `json:"id"`
		Description message       `json:"shortDescription"`
		Default     configuration `json:"defaultConfiguration"`
	}
	configuration struct {
		Level string `json:"level"`
	}
	message struct {
		Text string `json:"text"`
	}
	invocation struct {
		Successful    bool           `json:"executionSuccessful"`
		Notifications []notification `json:"toolExecutionNotifications,omitempty"`
	}
	notification struct {
		Level   string  `json:"level"`
		Message message `json:"message"`
	}
	result struct {
		RuleID        string            `json:"ruleId"`
		Level         string            `json:"level"`
		Message       message           `json:"message"`
		Locations     []location        `json:"locations"`
		Stacks        []stack           `json:"stacks,omitempty"`
		Fingerprints  map[string]string `json:"partialFingerprints"`
		BaselineState string            `json:"baselineState,omitempty"`
	}
	stack struct {
		Frames []stackFrame `json:"frames"`
	}
	stackFrame struct {
		Location location `json:"location"`
	}
	location struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
		Logical []logicalLocation `json:"logicalLocations,omitempty"`
	}
	logicalLocation struct {
		Name string `json:"fullyQualifiedName"`
	}
)
