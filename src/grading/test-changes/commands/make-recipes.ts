const ASSIGNMENT = /^(?:export +)?(\w+) *[:?+]*= *(.*)/;
const RULE = /^([^\s:=#][^:=#]*)::?(?!=)([^;#]*)(?:;(.*))?/;
const INCLUDE = /^-?include +(.*)/;
const MAX_EXPANSION_DEPTH = 4;
const MAX_LINE_LENGTH = 10_000;

type Rule = { prerequisites: string[]; recipe: string[] };
const splitWords = (text: string): string[] => text.split(/\s+/).filter(Boolean);

/** The recipe lines that `targets` run in a Makefile or a justfile, and the files that it includes. */
export function listRecipeLines(text: string, targets: readonly string[]): { lines: string[]; includes: string[] } {
  const variables = new Map([['MAKE', 'make']]);
  const rules = new Map<string, Rule>();
  const includes: string[] = [];
  let currentRules: Rule[] = [];

  function expandVariables(line: string): string {
    let expanded = line;
    for (let depth = 0; depth < MAX_EXPANSION_DEPTH; depth += 1) {
      expanded = expanded
        .replace(/(?<!\$)\$[({](\w+)[)}]/g, (_reference, name) => variables.get(name)?.slice(0, 1000) ?? '')
        .slice(0, MAX_LINE_LENGTH);
    }
    return expanded.replaceAll('$$', '$');
  }

  for (const line of text.replace(/\\\r?\n/g, ' ').split(/\r?\n/)) {
    const [, variable, value = ''] = ASSIGNMENT.exec(line) ?? [];
    const [, names, prerequisites = '', inlineRecipe = ''] = RULE.exec(line) ?? [];
    if (/^\s/.test(line)) for (const rule of currentRules) rule.recipe.push(line);
    else if (variable) variables.set(variable, value);
    else if (names) {
      currentRules = splitWords(expandVariables(names)).map((name) => {
        const rule = rules.get(name) ?? { prerequisites: [], recipe: [] };
        rule.prerequisites.push(...splitWords(expandVariables(prerequisites)));
        rule.recipe.push(inlineRecipe);
        rules.set(name, rule);
        return rule;
      });
    } else includes.push(...splitWords(expandVariables(INCLUDE.exec(line)?.[1] ?? '')));
  }

  const defaultTargets = [...rules.keys()].filter((name) => !name.startsWith('.')).slice(0, 1);
  const reached = new Set(targets.length > 0 ? targets : defaultTargets);
  for (const name of reached)
    for (const prerequisite of rules.get(name)?.prerequisites ?? []) reached.add(prerequisite);
  const lines = [...reached].flatMap((name) => rules.get(name)?.recipe ?? []);
  return { lines: lines.map((line) => expandVariables(line).replace(/^[\s@+-]+/, '')), includes };
}
