# What the other scripts share. Runs at build time and on a node.
Set-StrictMode -Version 3

function Get-SystemPath([string] $Path) {
    Join-Path $env:SystemDrive ($Path -replace '^C:')
}

function New-Folder([string] $Path) {
    [IO.Directory]::CreateDirectory($Path).FullName
}

function Remove-IfPresent([string] $Path) {
    if (Test-Path -LiteralPath $Path) { Remove-Item -LiteralPath $Path -Recurse -Force }
}

# Get-Content would read the file in the system's code page.
function Read-Json([string] $Path) {
    ConvertFrom-Json ([IO.File]::ReadAllText($Path))
}

# UTF-8 without a byte order mark. A reader sees the old text or the new, never a part.
function Write-Text([string] $Path, [string] $Text) {
    $null = New-Folder ([IO.Path]::GetDirectoryName($Path))
    $staged = "$Path.$PID.tmp"
    try {
        [IO.File]::WriteAllText($staged, $Text)
        if ([IO.File]::Exists($Path)) {
            [IO.File]::Replace($staged, $Path, [NullString]::Value)
        } else {
            [IO.File]::Move($staged, $Path)
        }
    } finally {
        [IO.File]::Delete($staged)
    }
}

# Fails by the exit code, which Windows PowerShell ignores, and not by text on stderr, which it may not.
function Invoke-Program([string] $Program, [string[]] $Arguments) {
    $command = Get-Command -Name $Program -ErrorAction Stop | Select-Object -First 1
    $ErrorActionPreference = 'Continue'
    $complaint = ''
    & $command @Arguments 2>&1 | ForEach-Object {
        if ($_ -is [string]) { return $_ }
        Write-Host "$_"
        $complaint = ": $_"
    }
    $status = $global:LASTEXITCODE
    $global:LASTEXITCODE = 0
    if ($status -ne 0) { throw "$([IO.Path]::GetFileName($Program)) exited with status $status$complaint" }
}

function Invoke-WithRetries([scriptblock] $Action, [int] $Attempts = 5, [int] $Seconds = 10) {
    for ($attempt = 1; $attempt -lt $Attempts; $attempt++) {
        try { return & $Action } catch { Write-Host "attempt $attempt of ${Attempts}: $_" }
        Start-Sleep -Seconds $Seconds
    }
    & $Action
}

function Wait-Until([scriptblock] $Condition, [int] $Seconds, [string] $Failure) {
    $deadline = (Get-Date).AddSeconds($Seconds)
    while (-not (& $Condition)) {
        if ((Get-Date) -gt $deadline) { throw "$Failure within $Seconds seconds" }
        Start-Sleep -Seconds 1
    }
}

# Only SYSTEM and administrators. They are named by SID, since their names are translated.
function Protect-Folder([string] $Path) {
    $grants = '*S-1-5-18:(OI)(CI)F', '*S-1-5-32-544:(OI)(CI)F'
    $null = Invoke-Program icacls.exe (@((New-Folder $Path), '/inheritance:r', '/grant:r') + $grants)
}

# Gives the thumbprint.
function Add-TrustedCertificate([string] $Pem) {
    $file = Join-Path $env:TEMP "vhd-$PID.cer"
    [IO.File]::WriteAllText($file, $Pem)
    try {
        (Import-Certificate -FilePath $file -CertStoreLocation 'Cert:\LocalMachine\Root').Thumbprint
    } finally {
        [IO.File]::Delete($file)
    }
}

# By the numbers in `upstream_version`.
function Select-Newest([object[]] $Packages) {
    $padded = { [regex]::Replace($_.upstream_version, '\d+', { $args[0].Value.PadLeft(12, '0') }) }
    $Packages | Sort-Object $padded | Select-Object -Last 1
}

# Copies the programs that `Pattern` matches out of an archive, wherever in it they lie.
function Install-Programs([string] $Archive, [string] $Pattern, [string] $Folder) {
    $unpacked = Join-Path $Folder "unpacked-$PID"
    try {
        Invoke-Program tar.exe '-x', '-f', $Archive, '-C', (New-Folder $unpacked)
        Get-ChildItem -LiteralPath $unpacked -Filter $Pattern -File -Recurse | Move-Item -Destination $Folder -Force
    } finally {
        Remove-IfPresent $unpacked
    }
}
