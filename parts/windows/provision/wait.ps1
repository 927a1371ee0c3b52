# Waits for provisioning to end, prints its result and exits with its code. Runs on a node.
param([ValidateRange(1, 86400)] [int] $TimeoutSeconds = 900)
$ErrorActionPreference = 'Stop'
. "$PSScriptRoot/state.ps1"

# Nothing, if this machine has made no attempt yet. The caller holds the lock, so none is running.
function Read-Result {
    $attempt = try { [IO.File]::ReadAllText((Join-Path $State 'attempt')) } catch { '' }
    if (-not $attempt.StartsWith("$(Get-MachineId) ")) { return }
    $result = try { Read-Json $ResultFile } catch { $null }
    if ((Get-Optional $result 'Mode') -ne 'node' -or $attempt -ne "$($result.MachineId) $($result.AttemptId)") {
        Stop-Provisioning NO_RESULT "the last attempt left no result for a node; see $LogFile"
    }
    if ($result.ExitCode -eq '0' -and -not [IO.File]::Exists($NodeMarker)) {
        Stop-Provisioning MARKER_FAILED "provisioning reported success, but did not finish; see $LogFile"
    }
    @{ Text = [IO.File]::ReadAllText($ResultFile).TrimEnd(); Code = [int] $result.ExitCode }
}

try {
    $deadline = (Get-Date).AddSeconds($TimeoutSeconds)
    do {
        $lock = Open-Lock
        $found = if ($lock) { try { Read-Result } finally { $lock.Dispose() } }
        if ($found) { $found.Text; exit $found.Code }
        Start-Sleep -Seconds 1
    } while ((Get-Date) -le $deadline)
    Stop-Provisioning TIMEOUT "provisioning did not end in $TimeoutSeconds seconds"
} catch {
    $failure = ConvertTo-Failure $_
    Write-Host $failure.Message
    exit $ExitCodes[$failure.Name]
}
