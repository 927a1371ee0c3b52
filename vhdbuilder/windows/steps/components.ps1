# Caches the packages, installs the newest containerd among them, and pulls the images. Build time only.
. "$env:VHD_STAGING/lib/build.ps1"

$Containerd = Join-Path $env:ProgramFiles 'containerd'
$List = Read-Json (Join-Path $env:VHD_STAGING 'components/list.json')
$Placed = Join-Path $env:VHD_STAGING 'components/placed.tsv'
$Paths = [Collections.Generic.HashSet[string]]::new([StringComparer]::OrdinalIgnoreCase)

function Test-Key($Entry, [string] $Name) {
    [bool] $Entry.PSObject.Properties[$Name]
}

# The records check each row against the finished image.
function Add-Placed([string] $Kind, $Entry, [string] $Place, [string] $Proof) {
    [IO.File]::AppendAllText($Placed, (($Kind, $Entry.name, $Entry.version, $Place, $Proof) -join "`t") + "`n")
}

function Get-Cached([string] $Name, [string] $Purpose) {
    $package = Select-Newest @($Cached | Where-Object name -EQ $Name)
    if (-not $package) { throw "$Purpose needs a package named $Name for Windows in components.json" }
    $package
}

# A digest from the lock wins over the tag.
function Get-Source($Entry) {
    if ($Entry.sha256) { "$($Entry.source.Split('@')[0])@sha256:$($Entry.sha256)" } else { $Entry.source }
}

function Get-PlainHttp($Entry) {
    if ($Entry.endpoint -like 'http://*') { '--plain-http' }
}

function Save-Package($Package) {
    $path = Join-Path (New-Folder (Get-SystemPath $Package.directory)) $Package.file_name
    if (-not $Paths.Add($path)) { throw "two components would be cached as $path" }
    if (Test-Key $Package 'file') {
        Copy-Item -LiteralPath (Get-SystemPath $Package.file) -Destination $path
    } else {
        Save-Download $Package.url $path $Package.sha256
    }
    Add-Placed file $Package $path (Get-FileHash -LiteralPath $path -Algorithm SHA256).Hash.ToLower()
    [pscustomobject] @{ name = $Package.name; version = $Package.version; upstream_version = $Package.upstream_version; path = "$path" }
}

function Save-Artifact($Artifact) {
    $tools = Join-Path $env:VHD_STAGING 'oras'
    Install-Programs (Get-Cached oras $Artifact.name).path 'oras.exe' $tools
    # Windows PowerShell would let a final backslash escape the quote that it adds.
    $folder = (New-Folder (Get-SystemPath $Artifact.directory)).TrimEnd('\')
    $words = @('pull'; Get-PlainHttp $Artifact; '--output'; $folder; Get-Source $Artifact)
    Invoke-WithRetries { Invoke-Program (Join-Path $tools 'oras.exe') $words }
    Add-Placed folder $Artifact $folder '-'
}

function Invoke-Ctr([string[]] $Words) {
    Invoke-Program (Join-Path $Containerd 'ctr.exe') (@('--namespace', 'k8s.io') + $Words)
}

# It starts by hand until NodePrep has run, so that it never runs on a stale configuration.
function Install-Containerd($Package) {
    Install-Programs $Package.path '*.exe' $Containerd
    Invoke-Program (Join-Path $Containerd 'containerd.exe') '--register-service', "--log-file=$(Get-SystemPath 'k/containerd.log')"
    Invoke-Program sc.exe 'config', 'containerd', 'start=', 'demand'
    # containerd finds its shim on the path. Read as it is stored, so that %SystemRoot% stays a variable.
    $key = 'HKLM:\SYSTEM\CurrentControlSet\Control\Session Manager\Environment'
    $path = (Get-Item -LiteralPath $key).GetValue('Path', '', 'DoNotExpandEnvironmentNames')
    Set-RegistryValue $key Path ExpandString "$($path.TrimEnd(';'));$Containerd"
}

# From 2.0 on the daemon would download, and it has not got the step's proxy.
function Add-Image($Image, [string[]] $InClient) {
    if (Test-Key $Image 'file') {
        $null = Invoke-Ctr @('images'; 'import'; $InClient; Get-SystemPath $Image.file)
        if ($Image.reference -notin (Invoke-Ctr 'images', 'list', '--quiet')) { throw "$($Image.file_name) does not hold $($Image.reference)" }
    } else {
        $source = Get-Source $Image
        Write-Host "pulling $source"
        $null = Invoke-WithRetries { Invoke-Ctr @('images'; 'pull'; $InClient; Get-PlainHttp $Image; $source) }
        if ($source -ne $Image.reference) {
            $null = Invoke-Ctr 'images', 'tag', '--force', $source, $Image.reference
            $null = Invoke-Ctr 'images', 'remove', $source
        }
    }
    if ($Image.pinned) { $null = Invoke-Ctr 'images', 'label', $Image.reference, 'io.cri-containerd.pinned=pinned' }
    # The layers are unpacked by now. A second copy of each would not fit on the disk.
    $null = Invoke-Ctr 'content', 'prune', 'references'
    Add-Placed image $Image $Image.reference '-'
}

$packages = @($List.packages | Where-Object placement -EQ 'cache')
$images = @($List.images | Where-Object placement -EQ 'image')
if ($List.logins_variable) { Write-Host 'vhd-warning registry logins are not used on Windows' }

$Cached = @($packages | Where-Object { Test-Key $_ 'file_name' } | ForEach-Object { Save-Package $_ })
$packages | Where-Object { -not (Test-Key $_ 'file_name') } | ForEach-Object { Save-Artifact $_ }

$runtime = Get-Cached containerd 'a node'
Install-Containerd $runtime
Start-Service -Name containerd
$null = Invoke-WithRetries -Seconds 3 { Invoke-Ctr 'version' }
$inClient = @(if ($runtime.upstream_version -notlike '1.*') { '--local' })
$images | ForEach-Object { Add-Image $_ $inClient }
Stop-Service -Name containerd -Force

$sandbox = @($images | Where-Object name -EQ 'pause' | ForEach-Object reference)
if (-not $sandbox) { throw 'a node needs an image named pause for Windows in components.json' }
$index = [ordered] @{ format = 1; sandbox_image = $sandbox[0]; packages = $Cached }
Write-Text (Get-SystemPath 'k/cached.json') (ConvertTo-Json $index -Depth 5)
