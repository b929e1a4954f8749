/** The user that Hadoop's default rule makes of a principal: `trino` for `trino/host@REALM`. */
export function shortName(principal: string): string {
  return principal.split(/[/@]/, 1)[0];
}

/** Fills in the `_HOST` of a principal such as `hive/_HOST@REALM`. */
export function onHost(principal: string, host: string): string {
  return principal.replace(/\/_HOST(?=@|$)/, () => `/${host.toLowerCase()}`);
}
