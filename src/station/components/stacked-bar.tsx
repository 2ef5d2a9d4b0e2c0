export type BarSegment = { name: string; amount: number; tone: string };

/** Draws `segments` as fractions of `total`. It is `aria-hidden`, so the caller must also render the numbers as text. */
export const StackedBar = ({ segments, total, marker }: { segments: BarSegment[]; total: number; marker?: number }) => (
  <div className="bar" aria-hidden="true">
    {segments
      .filter(({ amount }) => amount > 0)
      .map(({ name, amount, tone }) => (
        <span key={name} className={tone} title={name} style={{ width: `${(100 * amount) / total}%` }} />
      ))}
    {marker !== undefined && <i style={{ left: `${(100 * marker) / total}%` }} />}
  </div>
);

export const ChartLegend = ({ segments }: { segments: Pick<BarSegment, 'name' | 'tone'>[] }) => (
  <span className="legend">
    {segments.map(({ name, tone }) => (
      <span key={name} className={tone}>
        {name}
      </span>
    ))}
  </span>
);
