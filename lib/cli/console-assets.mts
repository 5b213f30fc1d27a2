/** Where scripts/build.mjs puts the console's page, as seen from the bundled command in dist/bin. */
export const consoleAssets = new URL('../console/', import.meta.url);
