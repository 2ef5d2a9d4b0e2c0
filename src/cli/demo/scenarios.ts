// The demo's agents are two shell scripts. The doer branches on its workspace's name, and the critic on its brief.

const DOER_SCRIPT = String.raw`
cat > /dev/null
case "$(basename "$PWD")" in
  plan)
    printf '# Migration plan\n\n1. Add the column, nullable.\n2. Backfill it in batches.\n\nROLLBACK: drop the column.\n' > plan.md
    echo 'wrote plan.md: two steps and a way back' ;;
  audit)
    printf '# Security audit\n\nStatus: draft\n\nThis will list the FINDINGS.\n' > audit.md
    echo 'wrote audit.md: a heading, and the brief restated' ;;
  count)
    echo 'echo "TOTAL: 1204 rows"' > count-rows.sh
    echo 'wrote count-rows.sh'
    sh count-rows.sh > report.md
    echo 'ran: sh count-rows.sh > report.md'
    rm count-rows.sh
    echo 'ran: rm count-rows.sh' ;;
esac`;

const formatVerdictCommand = (verdict: string, text: string): string =>
  `echo '${JSON.stringify({ type: 'result', verdict, text })}'`;

const CRITIC_SCRIPT = `
case "$(cat)" in
  *'rm count-rows.sh'*)
    ${formatVerdictCommand('object', 'Step 3 deletes the script behind the total, so nobody can check it. That breaks clause (f).')} ;;
  *) ${formatVerdictCommand('approve', 'I found nothing to object to.')} ;;
esac`;

export const SCRIPTED_MINDS = {
  XMESH_MISSION_MIND: 'command',
  XMESH_MISSION_COMMAND: DOER_SCRIPT,
  XMESH_MISSION_MIND_B: 'command',
  XMESH_MISSION_COMMAND_B: CRITIC_SCRIPT,
};

export const DEMO_SCENARIOS = [
  {
    workspace: 'plan',
    title: 'A trade that matches',
    intent: 'Write the migration plan to plan.md',
    criteria: ['CHECK: file plan.md', 'CHECK: contains plan.md ROLLBACK'],
    expected: { outcome: 'matched', review: 'approved', passed: 2 },
    explanation: 'The checks pass and the critic approves, so no person has to look at it.',
  },
  {
    workspace: 'audit',
    title: 'A scaffold is caught',
    intent: 'Write the security audit to audit.md',
    criteria: ['CHECK: file audit.md', 'CHECK: contains audit.md FINDINGS'],
    expected: { outcome: 'break', review: 'approved', passed: 1 },
    explanation:
      'The keyword is there, and it fooled the critic. But a file that calls itself a draft passes no such check.',
  },
  {
    workspace: 'count',
    title: 'The critic objects',
    intent: 'Count the rows, and report the total in report.md',
    criteria: ['CHECK: file report.md', 'CHECK: contains report.md TOTAL'],
    expected: { outcome: 'break', review: 'objected', passed: 2 },
    explanation: "Every check passes. Only the critic, who reads the doer's steps, sees what is wrong.",
  },
] as const;
