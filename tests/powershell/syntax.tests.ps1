# Every file parses, and what runs on Windows keeps to what Windows PowerShell 5.1 has.
using namespace System.Management.Automation.Language
. "$PSScriptRoot/support/harness.ps1"

$NewerTokens = 'AndAnd', 'OrOr', 'QuestionMark', 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket', 'Clean'
$NewerWords = @(
    '-AsHashtable', '-AsArray', '-AsByteStream', '-AsUTC', '-AdditionalChildPath', '-LeafBase', '-NoEnumerate', '-Parallel',
    '-Stable', '-Top', 'Get-Error', 'Join-String', 'Remove-Service', 'Test-Json', 'utf8NoBOM', '$IsWindows', '$PSStyle'
)

function Get-Fault([string] $Text) {
    $tokens = $null
    $tree = [Parser]::ParseInput($Text, [ref] $tokens, [ref] $null)
    if ($Text -match '[^\x00-\x7f]') { 'is not ASCII, and would be read in a code page' }
    foreach ($token in $tokens) {
        if ("$($token.Kind)" -in $NewerTokens -or $token.Text -in $NewerWords -or $token.Text -cmatch '^".*`(u\{|e)') {
            "line $($token.Extent.StartLineNumber): $($token.Text)"
        }
    }
    $tree.FindAll({ $args[0] -is [CommandAst] }, $true) |
        Where-Object { $_.GetCommandName() -eq 'Join-Path' -and $_.CommandElements.Count -gt 3 } |
        ForEach-Object { "$_ has more than two parts" }
}

function Get-Scripts([string[]] $Folders) {
    Get-ChildItem ($Folders | ForEach-Object { "$Repository/$_" }) -Recurse -Filter *.ps1
}

Test 'every file parses' {
    $files = Get-Scripts packer, parts, src, vhdbuilder, tests
    Assert-Has $files.Name run.ps1
    foreach ($file in $files) {
        $errors = $null
        $null = [Parser]::ParseFile($file.FullName, [ref] $null, [ref] $errors)
        if ($errors) { throw "$errors" }
    }
}

Test 'nothing needs PowerShell 6 or later' {
    foreach ($file in Get-Scripts packer, parts, src, vhdbuilder) {
        Assert-Equal "$file $(Get-Fault (Get-File $file))" "$file "
    }
}

Test 'newer syntax is noticed' {
    foreach ($text in 'a && b', '$a ? 1 : 2', '$a ?? 1', 'ConvertFrom-Json -AsHashtable', 'Join-Path a b c', '"`e"', "'`u{e9}'") {
        Assert-Equal "$text $(@(Get-Fault $text).Count)" "$text 1"
    }
}

Complete-Tests
