import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

/** Writes a self-signed certificate and its key to `directory`. `subjectAltName` is in OpenSSL's syntax. */
export function createCertificate(directory, name, subjectAltName) {
  const certificateFile = join(directory, `${name}.crt`);
  const keyFile = join(directory, `${name}.key`);
  const options = `-x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=${name}`.split(' ');
  const outputOptions = ['-out', certificateFile, '-keyout', keyFile];
  execFileSync('openssl', ['req', ...options, '-addext', `subjectAltName=${subjectAltName}`, ...outputOptions], {
    stdio: 'pipe',
  });
  return { certificateFile, keyFile };
}
