package stacks

import "testing"

func TestAStaticCRuntimeIsNotThePrograms(t *testing.T) {
	exe, set := &Module{Name: "app.exe"}, new(Set)
	stack := func(functions ...string) (s *Stack) {
		s = new(Stack)
		for _, function := range functions {
			s.Locations = append(s.Locations, &Location{Module: exe, Symbols: []Symbol{{Function: function}}})
		}
		set.Stacks, set.Locations = append(set.Stacks, s), append(set.Locations, s.Locations...)
		return s
	}
	sites := map[*Stack]string{
		stack("create_file", "_wsopen_nolock", "common_sopen_dispatch<char>", "_sopen_s", "common_openfile<char>", "common_fsopen<char>", "load"): "load",
		stack("create_file", "main"): "create_file",
		stack("_beginthreadex", "CWinThread::CreateThread", "AfxBeginThread", "CMainFrame::OnRun"): "CMainFrame::OnRun",
	}
	set.Label(Ownership{})
	for s, want := range sites {
		for _, f := range s.Frames() {
			if f.Own != (f.Function == want) {
				t.Errorf("%s: own is %v, and the site is %s", f.Function, f.Own, want)
			}
			if f.Function == want {
				break
			}
		}
	}
}
