import { run } from './process.js'

/** Writes a self-signed certificate for 127.0.0.1, and its key, as PEM files. */
export async function writeCertificate(keyFile: string, certFile: string, commonName: string): Promise<void> {
  const subject = ['-subj', `/CN=${commonName}`, '-addext', 'subjectAltName=IP:127.0.0.1']
  const files = ['-keyout', keyFile, '-out', certFile]
  await run('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', ...files, ...subject])
}
