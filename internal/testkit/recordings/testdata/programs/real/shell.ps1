# Healthy: PowerShell writes, reads and sorts files for eight seconds.
$end = (Get-Date).AddSeconds(8)
$folder = New-Item -ItemType Directory (Join-Path ([IO.Path]::GetTempPath()) (New-Guid))
for ($round = 0; (Get-Date) -lt $end; $round++) {
    1..20 | ConvertTo-Json | Set-Content (Join-Path $folder "$($round % 10).json")
    $null = Get-ChildItem $folder | Get-Content | Sort-Object | Select-Object -First 3
    Start-Sleep -Milliseconds 50
}
