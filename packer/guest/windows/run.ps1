# Runs the operations that it is given, in order. Build time only, elevated.
# Lines that start with `vhd-begin` and `vhd-sealed` tell the host how far it has come.
Set-StrictMode -Version 3
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'

$Staging = $PSScriptRoot
$Drive = "$env:SystemDrive/"
$SetupMinutes = 15
$Secrets = @{}

function Read-Staged([string] $Name) {
    $path = Join-Path $Staging $Name
    if (Test-Path -LiteralPath $path) { return [IO.File]::ReadAllText($path) }
    ''
}

function Write-Staged([string] $Name, [string] $Text) {
    [IO.File]::WriteAllText((Join-Path $Staging $Name), $Text)
}

# Each line has a name and a piece of its value, encrypted for the key that key.ps1 has just made.
function Receive-Secrets {
    $lines = (Read-Staged 'secrets').Split("`n") | Where-Object { $_ }
    if (-not $lines) { return }
    Add-Type -AssemblyName System.Security
    $private = [IO.File]::ReadAllBytes((Join-Path $Staging 'private-key'))
    'secrets', 'private-key' | ForEach-Object { Remove-Item -LiteralPath (Join-Path $Staging $_) }
    [Security.Cryptography.ProtectedMemory]::Unprotect($private, 'CrossProcess')
    $pair = [Security.Cryptography.RSA]::Create(3072)
    $pair.FromXmlString([Text.Encoding]::ASCII.GetString($private).Trim())
    $encoded = @{}
    foreach ($line in $lines) {
        $name, $piece = -split $line
        $bytes = $pair.Decrypt([Convert]::FromBase64String($piece), [Security.Cryptography.RSAEncryptionPadding]::OaepSHA1)
        $encoded[$name] += [Text.Encoding]::ASCII.GetString($bytes)
    }
    foreach ($name in $encoded.Keys) {
        $Secrets[$name] = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($encoded[$name].Split(':')[1]))
        if (-not $Secrets[$name]) { throw "the secret $name is empty" }
    }
}

function Get-BootTime {
    "$((Get-CimInstance Win32_OperatingSystem).LastBootUpTime.Ticks)"
}

# Packer runs a segment again if it loses the connection, and does not check that a restart happened.
function Start-Segment([int] $Index) {
    $expected = if ($Index -eq 0) { '' } else { "$($Index - 1)" }
    if ((Read-Staged 'finished') -ne $expected) {
        throw 'the connection was lost before the last step finished'
    }
    $oldBoot = Read-Staged 'old-boot'
    if ($oldBoot) {
        if ($oldBoot -eq (Get-BootTime)) { throw 'the guest has not restarted' }
        Remove-Item -LiteralPath (Join-Path $Staging 'old-boot')
    }
    if ($Index -eq 0) { Write-Staged 'started' '' }
    $null = [IO.Directory]::CreateDirectory((Join-Path $Staging 'out'))
    Write-Staged 'finished' 'none'
}

# WinRM answers before Windows Setup has ended.
function Wait-Setup {
    $key = 'HKLM:\SOFTWARE\Microsoft\Windows\CurrentVersion\Setup\State'
    $deadline = (Get-Date).AddMinutes($SetupMinutes)
    while ((Get-ItemProperty -LiteralPath $key).ImageState -ne 'IMAGE_STATE_COMPLETE') {
        if ((Get-Date) -gt $deadline) { throw "Windows Setup did not finish in $SetupMinutes minutes" }
        Start-Sleep -Seconds 5
    }
}

function Expand-Stage([string] $Stage) {
    Add-Type -AssemblyName System.IO.Compression.FileSystem
    $path = Join-Path $Staging "vhd-$Stage.zip"
    $archive = [IO.Compression.ZipFile]::OpenRead($path)
    foreach ($entry in $archive.Entries) {
        $file = [IO.FileInfo]::new($Drive + $entry.FullName)
        $file.Directory.Create()
        if ($entry.Name) { [IO.Compression.ZipFileExtensions]::ExtractToFile($entry, $file.FullName, $true) }
    }
    $archive.Dispose()
    Remove-Item -LiteralPath $path
}

# Each script has a process of its own, so that nothing it sets reaches the next.
function Invoke-Script([string] $Folder) {
    $start = [Diagnostics.ProcessStartInfo]::new('powershell.exe')
    $start.Arguments = '-NoProfile -NonInteractive -ExecutionPolicy Bypass -File "{0}" "{1}"' -f
        (Join-Path $Staging 'step.ps1'), (Join-Path $Staging "$Folder/script.ps1")
    $start.UseShellExecute = $false
    $start.WorkingDirectory = $Drive
    $start.EnvironmentVariables['VHD_STAGING'] = $Staging
    foreach ($pair in (Read-Staged "$Folder/env").Split([char] 0) | Where-Object { $_ }) {
        $name, $value = $pair -split '=', 2
        $start.EnvironmentVariables[$name] = $value
    }
    # Empty text splits into one empty name.
    foreach ($name in -split (Read-Staged "$Folder/secrets") | Where-Object { $_ }) {
        if (-not (Read-Staged 'first-secret')) {
            Write-Staged 'first-secret' ([DateTime]::UtcNow.AddSeconds(-2).Ticks)
        }
        $start.EnvironmentVariables[$name] = $Secrets[$name]
    }
    $minutes = [double] (Read-Staged "$Folder/minutes")
    $limit = if ($minutes -gt 0) { [Math]::Min($minutes * 60000, [int]::MaxValue) } else { -1 }
    $process = [Diagnostics.Process]::Start($start)
    if (-not $process.WaitForExit([int] $limit)) {
        taskkill.exe /T /F /PID $process.Id
        throw "timed out after $minutes minutes"
    }
    if ($process.ExitCode -ne 0) { throw "exited with status $($process.ExitCode)" }
}

# WinRM downloads a missing file as an empty one, so it must fail here.
function Copy-Download([string] $Step) {
    $path = (Read-Staged "steps/$Step/path") -replace '^C:', $env:SystemDrive
    [IO.File]::Copy($path, (Join-Path $Staging "out/step-$Step"), $true)
}

function Test-RestartPending {
    $keys = 'Component Based Servicing\RebootPending', 'WindowsUpdate\Auto Update\RebootRequired'
    [bool] ($keys | Where-Object {
            Test-Path -LiteralPath "HKLM:\SOFTWARE\Microsoft\Windows\CurrentVersion\$_"
        })
}

# Packer restarts the guest if this file exists.
function Request-Restart {
    Write-Staged 'old-boot' (Get-BootTime)
}

# If it ran winrm.ps1, a node's own would find the record of that run, and skip its command.
function Remove-ScriptExtension {
    $name = 'Microsoft.Compute.CustomScriptExtension'
    $key = 'HKLM:\SOFTWARE\Microsoft\Windows Azure'
    $paths = "$key\HandlerState\$name", "$key\ScriptHandler", "${Drive}Packages/Plugins/$name" |
        Where-Object { Test-Path -LiteralPath $_ }
    if (-not $paths) { return }
    # A running agent would put it back.
    foreach ($service in Get-Service -Name WindowsAzureGuestAgent, RdAgent -ErrorAction Ignore) {
        if ($service.Status -ne 'Stopped') { Stop-Service -Name $service.Name -Force }
    }
    $paths | ForEach-Object { Remove-Item -LiteralPath $_ -Recurse -Force }
    if (Test-Path -LiteralPath "$key\HandlerState") { Remove-Item -Path "$key\HandlerState\${name}_*" -Recurse -Force }
    # A log that is held open does no harm.
    try { Remove-Item -LiteralPath "${Drive}WindowsAzure/Logs/Plugins/$name" -Recurse -Force } catch {}
}

# Rows for the host. Packages and folders have none: NTFS gives most of Windows several names.
function Measure-Components {
    $seen = @{}
    foreach ($line in (Read-Staged 'components/placed.tsv').Split("`n")) {
        $kind, $name, $null, $place, $null = $line.Split("`t")
        if ($kind -ne 'file' -and $kind -ne 'folder' -or -not (Test-Path -LiteralPath $place)) { continue }
        # Two versions may lie in one folder.
        if ($seen.ContainsKey("$name $place")) { continue }
        $seen["$name $place"] = $true
        [long] $bytes = 0
        Get-ChildItem -LiteralPath $place -Recurse:($kind -eq 'folder') -File -Force | ForEach-Object { $bytes += $_.Length }
        "component`t$bytes`t$name"
    }
}

# No file can be downloaded any more. The lines are short, since a console may wrap them.
function Send-Size([string[]] $Rows) {
    $volume = [IO.DriveInfo]::new($Drive)
    $text = (@($Rows) + "mount`t0`tC:/" + "total`t$($volume.TotalSize - $volume.TotalFreeSpace)`tC:/") -join "`n"
    [Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes("$text`n")) -split '(.{60})' -ne '' |
        ForEach-Object { Write-Host "vhd-size $_" }
}

function Complete-Image {
    Remove-ScriptExtension
    $since = Read-Staged 'first-secret'
    if ($since) {
        & (Join-Path $Staging 'search.ps1') -Secrets $Secrets -Since ([DateTime]::new([long] $since, 'Utc'))
    }
    $rows = @(Measure-Components)
    Remove-Item -LiteralPath $Staging -Recurse -Force
    Send-Size $rows
    Write-Host 'vhd-sealed'
}

try {
    Receive-Secrets
    foreach ($operation in $args) {
        $verb, $name = $operation -split ':', 2
        if ($verb -ne 'begin') { Write-Host "`nvhd-begin $operation" }
        switch ($verb) {
            'begin' { Start-Segment $name; $segment = $name }
            'boot' { Wait-Setup }
            'unpack' { Expand-Stage $name }
            'step' { Invoke-Script "steps/$name" }
            'download' { Copy-Download $name }
            'reboot' { Request-Restart }
            'reboot-if-required' { if (Test-RestartPending) { Request-Restart } }
            'record' { Invoke-Script 'record' }
            'seal' { Complete-Image }
            default { throw "unknown operation $operation" }
        }
    }
    if (Test-Path -LiteralPath $Staging) { Write-Staged 'finished' $segment }
} catch {
    Write-Host "`n$_"
    exit 1
} finally {
    # Packer reads the log and then asks whether this has ended, and loses what was written in between.
    Start-Sleep -Seconds 1
}
exit 0
