# Publishes provision.json and then the marker. Runs on a node.
. "$PSScriptRoot/state.ps1"

$OutputBytes = 3000

function Get-Output([long] $Offset) {
    try { $bytes = [IO.File]::ReadAllBytes($LogFile) } catch { return '' }
    $from = [Math]::Min([Math]::Max($Offset, $bytes.Length - $OutputBytes), $bytes.Length)
    [Text.Encoding]::UTF8.GetString($bytes, $from, $bytes.Length - $from)
}

function New-Result([hashtable] $Attempt, [hashtable] $Outcome) {
    $phases = try { Read-Json (Join-Path $State 'phases') } catch { @{} }
    [ordered] @{
        Format            = '1'
        ExitCode          = "$($ExitCodes[$Outcome.Name])"
        ExitName          = $Outcome.Name
        Error             = $Outcome.Message
        Output            = Get-Output $Attempt.LogOffset
        ExecDuration      = "$([int] ([DateTime]::UtcNow - $Attempt.Started).TotalSeconds)"
        Mode              = $Attempt.Mode
        AttemptId         = $Attempt.Id
        MachineId         = Get-MachineId
        PhaseMilliseconds = $phases
    }
}

# What is at the path afterwards is this result or, if it can be removed, nothing.
function Publish-Result($Result) {
    try {
        # A reader or a virus scanner that has the file open blocks the rename.
        Invoke-WithRetries -Attempts 3 -Seconds 1 { Write-Text $ResultFile ((ConvertTo-AsciiJson $Result) + "`n") } 6>$null
        return $true
    } catch {
        Write-Log "cannot publish ${ResultFile}: $_"
    }
    try { [IO.File]::Delete($ResultFile) } catch { Write-Log "cannot remove $ResultFile" }
    $false
}

# The text is what AgentBaker's readers expect.
function Write-Marker($Result, [bool] $IsPublished) {
    $failed = $Result.ExitCode -ne '0'
    if ($Result.Mode -eq 'bake') {
        if (-not $failed) { Write-Text $BaseMarker '0' }
    } elseif ($IsPublished -or -not [IO.File]::Exists($ResultFile)) {
        $text = "ExitCode: |$($Result.ExitCode)|, Output: |$($Result.ExitName)|, Error: |$($Result.Error)|"
        Write-Text $NodeMarker $(if ($failed) { $text } else { '0' })
    }
}

function Save-Logs {
    $folder = Join-Path $State 'logs'
    Remove-IfPresent $folder
    $null = New-Folder $folder
    $files = 'image-version', 'k/kubelet.log', 'k/containerd.log', 'k/kubelet-config.json' | ForEach-Object { Get-SystemPath $_ }
    $files + $LogFile + $ResultFile | Where-Object { [IO.File]::Exists($_) } | Copy-Item -Destination $folder
    $archive = Join-Path $AzureData 'provision-logs.tar.gz'
    Invoke-Program tar.exe '-c', '-z', '-f', $archive, '-C', $folder, '.'
    Remove-IfPresent $folder
    Write-Log "logs are in $archive"
}

# Gives the final result.
function Complete-Attempt([hashtable] $Attempt, [hashtable] $Outcome) {
    $result = New-Result $Attempt $Outcome
    $isPublished = Publish-Result $result
    try {
        Write-Marker $result $isPublished
    } catch {
        Write-Log "cannot write the marker: $_"
        if ($result.ExitCode -eq '0') {
            $result = New-Result $Attempt @{ Name = 'MARKER_FAILED'; Message = "cannot write the marker in $AzureData" }
            $isPublished = Publish-Result $result
        }
    }
    if ($result.ExitCode -ne '0' -or -not $isPublished) {
        try { $null = Save-Logs } catch { Write-Log "cannot collect logs: $_" }
    }
    $result
}
