# Runs one script so that any PowerShell error fails it. Build time only.
# Global, because the functions of a module, such as Resize-Partition, see no script's variables.
$global:ErrorActionPreference = 'Stop'
$global:ProgressPreference = 'SilentlyContinue'
$global:LASTEXITCODE = 0

try {
    # Formats tables now: Windows PowerShell holds them back, and `exit` would drop them.
    & $args[0] | Out-Default
} catch {
    Write-Host $_.ScriptStackTrace
    Write-Host "$_"
    exit 1
}
exit $global:LASTEXITCODE
