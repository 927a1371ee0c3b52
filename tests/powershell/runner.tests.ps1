# The runner and the records, from a real rendering.
. "$PSScriptRoot/support/harness.ps1"

# Puts a rendering of a workspace with these entries in the staging folder.
function Send-Rendering([string] $Entries) {
    Set-File "$Scratch/vhdbuilder/vhd.toml" @"
format = 1
targets = ["windows-2022-gen2"]
os.windows.family = "windows"
[[set]]
base = { publisher = "MicrosoftWindowsServer", offer = "WindowsServer", sku = "2022-datacenter" }
$Entries
"@
    $folder = Invoke-Vhd render windows-2022-gen2 --image-version 20348.100.260105 --builder azure --out "$Scratch/rendered"
    Copy-Item "$folder/*.zip", "$folder/*.ps1" $env:VHD_STAGING
}

# Gives the log, or throws it.
function Invoke-Runner {
    $log = powershell.exe -File "$env:VHD_STAGING/run.ps1" @args 2>&1
    if ($LASTEXITCODE -ne 0) { throw $log -join "`n" }
    $log
}

# Runs the first segment of the rendering.
function Build([string] $Entries) {
    Send-Rendering $Entries
    $operations = [regex]::Match((Get-File "$Scratch/rendered/windows-2022-gen2/build.pkr.hcl"), 'begin:0[^"]*').Value
    Invoke-Runner @(-split $operations)
}

function Send-Secret([string] $Name, [string] $Value) {
    Copy-Item "$Repository/packer/guest/windows/key.ps1" $env:VHD_STAGING
    & "$env:VHD_STAGING/key.ps1"
    Set-File "$Scratch/list" "$Name base64:$([Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes($Value)))`n"
    sh "$Repository/packer/host/encrypt-secrets.sh" "$Scratch/list" $env:VHD_STAGING
    Assert-Equal $LASTEXITCODE 0
}

function Step([string] $Text, [string] $More) {
    "[[step]]`nname = 'one'`nrun = '''`n$Text`n'''`n$More`n"
}

Test 'files, variables, secrets and downloads arrive' {
    Set-File "$Scratch/motd [1].txt" "hello`r`n"
    Send-Secret TOKEN "to`$ken `"of`"`ntwo lines"
    Set-File "$env:SystemDrive/image-bom.json" '"that of the base"'
    $log = Build @'
[[file]]
from = "motd [1].txt"
to = 'c:\new folder\motd [1].txt'
[[step]]
name = "write"
env.TEXT = "a=b \"$(c)\" 'd' %E% \u00e9\n2026-01-05T00:00:00Z"
secrets = ["TOKEN"]
run = "[IO.File]::WriteAllText(\"$env:SystemDrive/seen\", \"$env:TEXT|$($env:TOKEN.Length)|\u00fc\")"
[[step]]
name = "fetch"
download = { from = 'C:\seen', to = "seen.txt" }
'@
    Assert-Equal (Get-File "$env:SystemDrive/new folder/motd [1].txt") "hello`r`n"
    Assert-Equal (Get-File "$env:VHD_STAGING/out/step-fetch") "a=b `"`$(c)`" 'd' %E% `u{e9}`n2026-01-05T00:00:00Z|21|`u{fc}"
    Assert-Equal (Get-File "$env:VHD_STAGING/out/image-version") "IMAGE_VERSION=20348.100.260105`n"
    Assert-Equal (Get-File "$env:SystemDrive/image-version") "IMAGE_VERSION=20348.100.260105`n"
    Assert-Equal (Get-File "$env:VHD_STAGING/out/image-bom.json" | ConvertFrom-Json).imageVersion 20348.100.260105
    Assert-Has $log 'vhd-begin step:write'
    Assert-Equal (Invoke-Runner begin:1 seal)[-1] 'vhd-sealed'
    Assert-Equal (Test-Path $env:VHD_STAGING) $false
}

Test 'sealing reports the bytes of the volume and of each component' {
    Copy-Item "$Repository/packer/guest/windows/run.ps1" $env:VHD_STAGING
    Set-File "$env:SystemDrive/k/tools/a.exe" 'abc'
    Set-File "$env:SystemDrive/k/tools/below/[b].exe" 'defgh'
    $tools = "$env:SystemDrive/k/tools"
    Set-File "$env:VHD_STAGING/components/placed.tsv" (
        "folder`ttools`t1`t$tools`t-`nfolder`ttools`t2`t$tools`t-`nfile`tb`t1`t$tools/below/[b].exe`t-`nimage`tc`t1`tr.test/c:1`t-`n")
    $pieces = @(Invoke-Runner begin:0 seal) -match '^vhd-size ' -replace '^vhd-size '
    $rows = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String(-join $pieces))
    Assert-Equal ($rows -replace "total`t[1-9][0-9]+", 'total N') "component`t8`ttools`ncomponent`t5`tb`nmount`t0`tC:/`ntotal N`tC:/`n"
}

Test 'what was sent of a secret cannot be read after a restart, and an empty one is refused' {
    Copy-Item "$Repository/packer/guest/windows/run.ps1" $env:VHD_STAGING
    Send-Secret TOKEN hunter2-hunter2
    Assert-Lacks (Get-File "$env:VHD_STAGING/private-key") RSAKeyValue
    Start-Windows
    Assert-Throws FromXmlString { Invoke-Runner begin:0 }
    Send-Secret TOKEN ''
    Assert-Throws 'the secret TOKEN is empty' { Invoke-Runner begin:0 }
}

Test 'an empty folder arrives' {
    $null = [IO.Directory]::CreateDirectory("$Scratch/tree/deep/empty")
    $null = Build "[[file]]`nfrom = 'tree'`nto = 'C:/tree'"
    Assert-Equal ([IO.Directory]::Exists("$env:SystemDrive/tree/deep/empty")) $true
}

Test 'any PowerShell error fails its step' {
    $cases = @{
        'Get-Content /no/such/file' = 1; 'No-Such-Command' = 1; '1 / 0' = 1; '[int]::Parse("x")' = 1
        'Write-Error x' = 1; 'if (' = 1; 'exit 7' = 7; 'sh -c "exit 3"; return' = 3
    }
    foreach ($text in $cases.Keys) {
        Set-File "$Scratch/script.ps1" "$text`nSet-State reached yes"
        & "$Repository/packer/guest/windows/step.ps1" "$Scratch/script.ps1"
        Assert-Equal "$text $LASTEXITCODE $(Get-State reached)" "$text $($cases[$text]) "
    }
}

Test 'a failed step ends the build' {
    Assert-Throws "vhd-begin step:one`n`nexited with status 7" { Build (Step 'exit 7') }
    Assert-Equal (Get-ChildItem "$env:VHD_STAGING/out") $null
}

Test 'a step that overruns is ended' {
    Copy-Item "$Repository/packer/guest/windows/*" $env:VHD_STAGING
    Set-File "$env:VHD_STAGING/steps/slow/script.ps1" 'sleep 600'
    Set-File "$env:VHD_STAGING/steps/slow/minutes" '0.001'
    Assert-Has (& "$env:VHD_STAGING/run.ps1" begin:0 step:slow 6>&1) 'timed out after 0.001 minutes'
    Assert-Equal $LASTEXITCODE 1
}

Test 'a step without secrets calls for no search of the disk' {
    Copy-Item "$Repository/packer/guest/windows/*" $env:VHD_STAGING
    Set-File "$env:VHD_STAGING/steps/plain/script.ps1" 'exit 0'
    & "$env:VHD_STAGING/run.ps1" begin:0 step:plain
    Assert-Equal $LASTEXITCODE 0
    Assert-Equal (Test-Path "$env:VHD_STAGING/first-secret") $false
}

Test 'a segment runs once, and only after the one before it' {
    Copy-Item "$Repository/packer/guest/windows/run.ps1" $env:VHD_STAGING
    & "$env:VHD_STAGING/run.ps1" begin:0
    Assert-Equal $LASTEXITCODE 0
    foreach ($operation in 'begin:0', 'begin:2') {
        Assert-Has (& "$env:VHD_STAGING/run.ps1" $operation 6>&1) 'the connection was lost'
    }
}

Test 'a restart that is required must happen' {
    $null = Install-WindowsFeature Containers
    $null = Build "[[step]]`nname = 'r'`nreboot = 'if-required'"
    Assert-Throws 'the guest has not restarted' { Invoke-Runner begin:1 }
    Start-Windows
    Invoke-Runner begin:1
}

Test 'a missing download fails' {
    Assert-Throws 'absent.txt' { Build "[[step]]`nname = 'd'`ndownload = { from = 'C:/absent.txt', to = 'a' }" }
}

Test 'a guest at another patch level fails' {
    Set-Registry $VersionKey UBR 10 DWord
    Assert-Throws 'the guest is at patch level 20348.10, but the image version is 20348.100.260105' { Build '' }
    Assert-Equal (Test-Path "$env:SystemDrive/image-version") $false
}

Test 'a secret on the disk fails the build, by the name of the file' {
    Send-Secret TOKEN hunter2-hunter2
    $null = Build (Step '$env:TOKEN > leak.txt' 'secrets = ["TOKEN"]')
    Send-Secret TOKEN hunter2-hunter2
    $log = try { Invoke-Runner begin:1 seal } catch { "$_" }
    Assert-Has $log "the secret TOKEN is on the disk, in: $env:SystemDrive/leak.txt"
    Assert-Lacks $log hunter2
    Assert-Lacks $log vhd-sealed
}

Test 'the search finds UTF-16, and text across two blocks' {
    $search = { & "$Repository/packer/guest/windows/search.ps1" -Secrets @{ KEY = "-`nhunter2-hunter2`n-" } -Since ([DateTime]::UtcNow.AddMinutes(-1)) }
    $null = [IO.File]::CreateSymbolicLink("$env:SystemDrive/loop", $env:SystemDrive)
    & $search
    [IO.File]::WriteAllText("$env:TEMP/wide", 'x hunter2-hunter2', [Text.Encoding]::Unicode)
    Assert-Throws 'Temp/wide' $search
    Set-File "$env:TEMP/wide" (('x' * (1MB - 5)) + 'hunter2-hunter2')
    Assert-Throws 'Temp/wide' $search
}

Test 'the search finds a secret in JSON, a URL and base64' {
    $search = { & "$Repository/packer/guest/windows/search.ps1" -Secrets @{ KEY = 'open "sesame"' } -Since ([DateTime]::UtcNow.AddMinutes(-1)) }
    foreach ($text in '{"key": "open \"sesame\""}', '?key=open%20%22sesame%22', 'dXNlcjpvcGVuICJzZXNhbWUi') {
        Set-File "$env:TEMP/spelt" $text
        Assert-Throws 'Temp/spelt' $search
    }
}

Test 'a step that throws gives its line' {
    Assert-Throws 'vhd-failed-at 2 ' { Build (Step "'one'`nGet-Item -LiteralPath /none") }
}

Test 'a check in the build fails by a line `not ok`' {
    $check = "[[check]]`nname = 'gate'`nin_build = true`nrun = `"Write-Host 'not ok size: 3'; 'ok rest'`""
    Assert-Throws "ok rest`nnot ok size: 3" { Build $check }
}

Complete-Tests
