# The second phase of provisioning: what is particular to this node, secret or expiring.
# Runs on every node, never in a bake, under phases.ps1.
param($Config)

$CaFile = Get-SystemPath 'k/ca.crt'
$BootstrapFile = Get-SystemPath 'k/bootstrap-config'
$Kubeconfig = Get-SystemPath 'k/config'
$SettingsFile = Get-SystemPath 'k/kubelet-config.json'
$Certificates = Get-SystemPath 'k/pki'

function Write-Credentials($Cluster) {
    Remove-IfPresent $Kubeconfig
    # Not Remove-Item, which in Windows PowerShell can fail on kubelet's symbolic links.
    if ([IO.Directory]::Exists($Certificates)) { [IO.Directory]::Delete($Certificates, $true) }
    Write-Text $CaFile $Cluster.ca
    $bootstrap = [ordered] @{
        apiVersion        = 'v1'
        kind              = 'Config'
        'current-context' = 'bootstrap'
        clusters          = @(@{ name = 'cluster'; cluster = @{ server = $Cluster.server; 'certificate-authority' = "$CaFile" } })
        users             = @(@{ name = 'bootstrap'; user = @{ token = $env:BOOTSTRAP_TOKEN } })
        contexts          = @(@{ name = 'bootstrap'; context = @{ cluster = 'cluster'; user = 'bootstrap' } })
    }
    Write-Text $BootstrapFile (ConvertTo-AsciiJson $bootstrap)
}

function Merge-Settings([Collections.IDictionary] $Defaults, $Own) {
    foreach ($setting in $Own.PSObject.Properties) {
        $default = $Defaults[$setting.Name]
        if ($default -is [Collections.IDictionary] -and $setting.Value -is [Management.Automation.PSCustomObject]) {
            Merge-Settings $default $setting.Value
        } else {
            $Defaults[$setting.Name] = $setting.Value
        }
    }
}

# Windows has no cgroups and no resolv.conf, and kubelet's defaults need both.
function Write-KubeletSettings {
    $settings = [ordered] @{
        apiVersion               = 'kubelet.config.k8s.io/v1beta1'
        kind                     = 'KubeletConfiguration'
        authentication           = @{ anonymous = @{ enabled = $false }; x509 = @{ clientCAFile = "$CaFile" } }
        authorization            = @{ mode = 'Webhook' }
        rotateCertificates       = $true
        cgroupsPerQOS            = $false
        enforceNodeAllocatable   = @()
        resolvConf               = ''
        containerRuntimeEndpoint = 'npipe:////./pipe/containerd-containerd'
        clusterDomain            = 'cluster.local'
        clusterDNS               = @(Get-Optional $Config.cluster 'dns' | Where-Object { $_ })
    }
    Merge-Settings $settings $Config.node.kubelet
    Write-Text $SettingsFile (ConvertTo-AsciiJson $settings)
}

function Assert-ApiServer([string] $Server) {
    try {
        Invoke-WithRetries -Attempts 15 -Seconds 4 {
            try {
                $null = Invoke-Program (Get-SystemPath 'k/kubectl.exe') "--kubeconfig=$BootstrapFile", '--request-timeout=10s', 'get', '--raw=/version'
            } catch {
                if ("$_" -notmatch 'Forbidden') { throw }
            }
        }
    } catch {
        switch -Regex ("$_") {
            'Unauthorized|must be logged in' { Stop-Provisioning TOKEN_REFUSED "$Server refuses the bootstrap token" }
            'dial tcp: lookup' { Stop-Provisioning API_SERVER_NAME_UNKNOWN "the name of $Server does not resolve" }
            default { Stop-Provisioning API_SERVER_UNREACHABLE "cannot reach ${Server}: $_" }
        }
    }
}

# One word of a command line. Backslashes are doubled only before a quote.
function ConvertTo-Word([string] $Text) {
    '"' + ($Text -replace '(\\*)"', '$1$1\"' -replace '(\\+)$', '$1$1') + '"'
}

# A service's output is lost, unless kube-log-runner writes it down.
function Get-KubeletCommand($Node) {
    $runner = Get-SystemPath 'k/kube-log-runner.exe'
    $labels = @($Node.labels.PSObject.Properties | ForEach-Object { "$($_.Name)=$($_.Value)" })
    $words = @(
        if ([IO.File]::Exists($runner)) { $runner; "-log-file=$(Get-SystemPath 'k/kubelet.log')" }
        Get-SystemPath 'k/kubelet.exe'
        '--windows-service'
        '--windows-priorityclass=ABOVE_NORMAL_PRIORITY_CLASS'
        "--config=$SettingsFile"
        "--bootstrap-kubeconfig=$BootstrapFile"
        "--kubeconfig=$Kubeconfig"
        "--cert-dir=$Certificates"
        "--hostname-override=$env:NODE_NAME"
        if ($labels) { "--node-labels=$($labels -join ',')" }
        if ($Node.taints) { "--register-with-taints=$($Node.taints -join ',')" }
        $Node.kubelet_flags
    )
    @($words | ForEach-Object { ConvertTo-Word $_ }) -join ' '
}

# sc.exe cannot be given the command: Windows PowerShell drops the quotes inside an argument.
function Register-Kubelet([string] $Command) {
    if (Get-Service -Name kubelet -ErrorAction Ignore) {
        $service = Get-CimInstance Win32_Service -Filter "Name = 'kubelet'"
        $status = (Invoke-CimMethod -InputObject $service -MethodName Change -Arguments @{ PathName = $Command }).ReturnValue
        if ($status -ne 0) { throw "kubelet's service was not changed: status $status" }
    } else {
        $null = New-Service -Name kubelet -BinaryPathName $Command -StartupType Manual -DependsOn containerd
    }
    Invoke-Program sc.exe 'failure', 'kubelet', 'reset=', '0', 'actions=', 'restart/2000'
    'containerd', 'kubelet' | ForEach-Object { Invoke-Program sc.exe 'config', $_, 'start=', 'auto' }
}

$cluster = Get-Optional $Config 'cluster'
if (-not $env:BOOTSTRAP_TOKEN) { Stop-Provisioning CONFIG_INVALID 'BOOTSTRAP_TOKEN is not set' }
if (-not (Get-Optional $cluster 'server')) { Stop-Provisioning CONFIG_INVALID 'the node config names no cluster' }
Write-Credentials $cluster
Write-KubeletSettings
Invoke-Hooks 'node-prep.d'
Assert-ApiServer $cluster.server
Invoke-OrFail SERVICE_START_FAILED {
    Register-Kubelet (Get-KubeletCommand $Config.node)
    Start-Service -Name containerd
}
Invoke-OrFail KUBELET_START_FAILED {
    Start-Service -Name kubelet
    $certificate = Join-Path $Certificates 'kubelet-client-current.pem'
    Wait-Until { [IO.File]::Exists($certificate) } 300 'kubelet did not get its client certificate'
}
