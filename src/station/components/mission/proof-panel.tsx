import type { MissionView } from '../../../contract/mission-view.ts';
import { NO_CHECK_FIXED_NOTICE } from '../../../domain/proof/check-transition.ts';
import { listProofNotes } from '../../../domain/proof/proof-notes.ts';
import { Panel } from '../layout.tsx';

/** What the harness found besides the checks' results and its own objection. */
export function ProofPanel({ mission: { proof, noCheckFixed } }: { mission: MissionView }) {
  const notes = listProofNotes(proof);
  if (notes.length === 0 && !noCheckFixed) return null;
  return (
    <Panel title="Proof">
      <div className="panel-body">
        {noCheckFixed && <p>{NO_CHECK_FIXED_NOTICE}</p>}
        {notes.map(({ label, text }) => (
          <p key={`${label} ${text}`} className="prose">
            <strong>{label}:</strong> {text}
          </p>
        ))}
      </div>
    </Panel>
  );
}
