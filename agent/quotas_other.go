//go:build !windows

package agent

import "leaktrace/internal/table"

func quotaCounts(table.Owner) []table.QuotaCount { return nil }
