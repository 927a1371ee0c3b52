# Runs a script on the machine that $env:SystemDrive names.
. "$PSScriptRoot/stand-ins.ps1"
$script, $rest = $args
$rest = @($rest | Where-Object { $null -ne $_ })
$global:LASTEXITCODE = 0
& $script @rest
exit $global:LASTEXITCODE
