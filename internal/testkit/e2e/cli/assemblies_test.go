package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/internal/testkit/testenv"
)

const shopSource = `using System;
namespace Shop;
class Theme
{
    public static Theme Current = new();
    public event EventHandler Changed;
    public event Action Closed;
    static void Main() => new Page().Open();
}
class Page
{
    public void Open()
    {
        Theme.Current.Closed += Close;
        Theme.Current.Changed += Repaint;
    }
    void Repaint(object sender, EventArgs e) { }
    void Close() { }
}
`

func buildShop(t *testing.T, source string) (folder string) {
	t.Helper()
	testenv.Tool(t, "dotnet10")
	program, err := dotnettest.Compile("dotnet10", write(t, "shop.cs", []byte(source)))
	must(t, err)
	return filepath.Dir(program.DLL)
}

func shopDumps(t *testing.T) []string {
	return dumps(t, true, func(int) heaptest.Dump { return heaptest.Dump{Module: `C:\apps\shop\shop.dll`} })
}

func TestDumpsNameTheFieldAndTheLineGivenTheBuild(t *testing.T) {
	build, paths := buildShop(t, shopSource), shopDumps(t)
	want := []string{"from Shop.Page.Open (shop.cs:15)", "held by: static Theme.Current → Theme.Changed → Page"}
	contains(t, leaktrace(t, 0, append([]string{"report", "--symbols", build}, paths...)...).Stdout, want...)
	contains(t, leaktrace(t, 0, "heap", "roots", "--symbols", build, paths[3], "Page").Stdout, "static Theme.Current", "→ Theme.Changed")

	stored := filepath.Join(t.TempDir(), "trace")
	leaktrace(t, 0, append([]string{"import", "-o", stored, "--symbols", build}, paths...)...)
	contains(t, leaktrace(t, 0, "report", stored).Stdout, want...)
}

func TestAnAssemblyThatIsNotTheBuildNamesNothing(t *testing.T) {
	damaged := t.TempDir()
	whole, err := os.ReadFile(filepath.Join(buildShop(t, shopSource), "shop.dll"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(damaged, "shop.dll"), whole[:len(whole)/3], 0o600))
	paths := shopDumps(t)
	for reason, folder := range map[string]string{
		"lacks the type Shop.Page": buildShop(t, strings.ReplaceAll(shopSource, "Page", "View")),
		"damaged":                  damaged,
		"not found":                t.TempDir(),
	} {
		f := reportOf(t, paths[0], append(paths[1:], "--symbols", folder)...).Findings[0]
		if caveats := fmt.Sprint(f.Caveats); f.Site != "" || f.Field != "" || !strings.Contains(caveats, reason) {
			t.Errorf("%s: %+v", reason, f)
		}
	}
}
