# Packages and certificates for tests.

# A .tar.gz with stand-in programs at these paths. Each ends in a comment that names the archive.
function New-Package([string] $Archive, [string[]] $Programs) {
    $folder = "$Scratch/package-$([guid]::NewGuid())"
    foreach ($program in $Programs) {
        Set-File "$folder/$program" "$(Get-File "$Repository/tests/fixtures/windows/program")# $(Split-Path -Leaf $Archive)`n"
        [IO.File]::SetUnixFileMode("$folder/$program", 'UserRead, UserWrite, UserExecute')
    }
    $null = [IO.Directory]::CreateDirectory((Split-Path $Archive))
    tar -c -z -f $Archive -C $folder .
}

function New-Certificate {
    $key = [Security.Cryptography.ECDsa]::Create()
    $request = [Security.Cryptography.X509Certificates.CertificateRequest]::new('CN=test', $key, 'SHA256')
    $request.CreateSelfSigned([DateTimeOffset]::Now, [DateTimeOffset]::Now.AddDays(1))
}
