import { readdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { cached } from './cache.js'
import { run } from './process.js'

const COPY_DEPENDENCIES = 'org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies'

function dependencyXml(coordinates: string): string {
  const [group, artifact, version] = coordinates.split(':')
  return `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version></dependency>`
}

/**
 * Resolves `group:artifact:version` coordinates and all that they need into the cache, and returns the jars, which
 * share one folder. A version named here wins over one that a dependency asks for.
 */
export async function mavenJars(dependencies: string[]): Promise<string[]> {
  const pom = `<project><modelVersion>4.0.0</modelVersion>
<groupId>keyfold</groupId><artifactId>peers</artifactId><version>0</version>
<dependencies>${dependencies.map(dependencyXml).join('\n')}</dependencies></project>`
  const dir = await cached('maven', dependencies, async (cwd) => {
    await writeFile(join(cwd, 'pom.xml'), pom)
    const options = ['-DoutputDirectory=jars', '-DincludeScope=runtime', '-Dmdep.prependGroupId=true']
    await run('mvn', ['--batch-mode', '--quiet', COPY_DEPENDENCIES, ...options], { cwd, timeoutMs: 900_000 })
  })
  return (await readdir(join(dir, 'jars'))).sort().map((jar) => join(dir, 'jars', jar))
}
