package source

import "testing"

func TestProgramName(t *testing.T) {
	for commandLine, want := range map[string]string{
		``: "",
		`/usr/lib/dotnet/dotnet /srv/Shop.Api.dll --plugin a.dll`:               "Shop.Api",
		`/my tools/dotnet /my apps/shop front.dll 3`:                            "shop front",
		`dotnet "/my apps/shop.dll"`:                                            "shop",
		`dotnet exec --runtimeconfig "a b.json" --depsfile c.json testhost.dll`: "testhost",
		`/my apps/shop /my apps/shop.dll --fast`:                                "shop",
		`/srv/shop --plugin a.dll`:                                              "shop",
		`/srv/shop --sdk /usr/bin/dotnet a.dll`:                                 "shop",
		`"C:\Program Files\dotnet\dotnet.exe"  C:\apps\Shop.DLL`:                "Shop",
		`"C:\my apps\shop.exe" plugin.dll`:                                      "shop",
		`/usr/bin/dotnet run --project shop -- plugin.dll`:                      "dotnet",
		`dotnet test bin/tests.dll`:                                             "dotnet",
	} {
		if got := ProgramName(commandLine); got != want {
			t.Errorf("%s: got %q, want %q", commandLine, got, want)
		}
	}
}

func TestHasName(t *testing.T) {
	const hosted = `"C:\Program Files\dotnet\dotnet.exe" C:\apps\Shop.dll plugin.dll`
	for name, want := range map[string]bool{
		"shop": true, "SHOP.exe": true, "shop.dll": true, "dotnet": true, "dotnet.exe": true,
		"plugin": false, "sho": false, "": false, ".exe": false,
	} {
		if got := HasName(name, "dotnet.exe", hosted); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}
