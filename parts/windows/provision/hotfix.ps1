# Puts the scripts that came with custom data in place. Runs on a node.
. "$PSScriptRoot/state.ps1"

function Install-Hotfix($Hotfix) {
    if (-not $Hotfix) { return }
    Invoke-OrFail HOTFIX_FAILED {
        $bom = Read-Json (Get-SystemPath 'image-bom.json')
        $image = "$($bom.sku) $($bom.imageVersion)"
        $wanted = "windows-$($Hotfix.sku) $($Hotfix.image_version)"
        if ($image -ne $wanted) {
            Write-Log "the hotfix is for $wanted, and this is ${image}: not applied"
            return
        }
        Write-Log "applying the hotfix for $wanted"
        $archive = Join-Path $State 'hotfix.zip'
        [IO.File]::WriteAllBytes($archive, [Convert]::FromBase64String($Hotfix.zip))
        Invoke-Program tar.exe '-x', '-f', $archive, '-C', "$env:SystemDrive/"
        foreach ($path in $Hotfix.remove) { Remove-IfPresent (Get-SystemPath $path) }
    }
}
